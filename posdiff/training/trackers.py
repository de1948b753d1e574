"""Weights & Biases and MLflow. Each runs in a thread of its own, so neither a failure nor a stall reaches training."""

import html
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from PIL import Image

from posdiff.config.loading import flattened
from posdiff.config.run import RunConfig
from posdiff.core.errors import first_line
from posdiff.io import pulse
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.staging import write_text

Sample = Image.Image | list[str]

_PROJECT = "posdiff"


def as_html(lines: list[str]) -> str:
    return "<pre>" + html.escape("\n".join(lines)) + "</pre>"


class _Wandb:
    def __init__(self, folder: RunFolder, settings: dict[str, Any], run_id: str | None) -> None:
        import wandb

        self.wandb: Any = wandb
        self.run = self.wandb.init(
            id=run_id,
            resume="allow",
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            name=os.environ.get("WANDB_NAME", folder.path.resolve().name),
            dir=folder.path,
            config=settings,
            reinit="create_new",
            # Its metadata would hold the command line, and its git state a remote's address: both may have secrets.
            settings=self.wandb.Settings(console="off", quiet=True, x_disable_meta=True, disable_git=True),
        )
        self.run.define_metric("*", step_metric="step")  # its own step may never go back, and ours does on a resume
        self.id: str = self.run.id

    def write(self, step: int, numbers: Mapping[str, float]) -> None:
        self.run.log({"step": step, **numbers})

    def show(self, step: int, sample: Sample) -> None:
        shown = self.wandb.Image(sample) if isinstance(sample, Image.Image) else self.wandb.Html(as_html(sample))
        self.run.log({"step": step, "sample": shown})

    def finish(self, completed: bool) -> None:
        self.run.finish(exit_code=int(not completed))


class _Mlflow:
    def __init__(self, folder: RunFolder, settings: dict[str, Any], run_id: str | None) -> None:
        import mlflow

        self.entities: Any = mlflow.entities
        self.client: Any = mlflow.MlflowClient()
        self.id: str = run_id or self._new_run(folder.path.resolve().name)
        self.client.update_run(self.id, status="RUNNING")
        if run_id is None:  # MLflow lets no parameter change; the file follows a resume's changes
            parameters = [self.entities.Param(key, str(value)) for key, value in flattened(settings).items()]
            self.client.log_batch(self.id, params=parameters)
        self.client.log_dict(self.id, settings, "config.yaml")

    def _new_run(self, name: str) -> str:
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        found = self.client.get_experiment_by_name(experiment)
        experiment_id = found.experiment_id if found else self.client.create_experiment(experiment)
        return self.client.create_run(experiment_id, run_name=name).info.run_id

    def write(self, step: int, numbers: Mapping[str, float]) -> None:
        now = round(time.time() * 1000)
        metrics = [
            self.entities.Metric(re.sub(r"[^\w/ .-]", "_", key), value, now, step) for key, value in numbers.items()
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def show(self, step: int, sample: Sample) -> None:
        if isinstance(sample, Image.Image):
            self.client.log_image(self.id, sample, artifact_file=f"samples/{step:09d}.png")
        else:
            self.client.log_text(self.id, "\n".join(sample), f"samples/{step:09d}.txt")

    def finish(self, completed: bool) -> None:
        self.client.set_terminated(self.id, "FINISHED" if completed else "KILLED")


class Tracker:
    def __init__(self, name: str, folder: RunFolder, config: RunConfig) -> None:
        self.name, self._folder = name, folder
        self._settings = config.model_dump(mode="json")
        self._jobs: queue.SimpleQueue[Callable[[Any], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def write(self, step: int, numbers: Mapping[str, float]) -> None:
        self._jobs.put(lambda client: client.write(step, numbers))

    def show(self, step: int, sample: Sample) -> None:
        self._jobs.put(lambda client: client.show(step, sample))

    def close(self, completed: bool, patience: float) -> None:
        self._jobs.put(lambda client: client.finish(completed))
        self._jobs.put(None)
        for _ in range(round(patience)):  # a wait of known length is no hang
            self._thread.join(1)
            pulse.beat()
        if self._thread.is_alive():
            log.warning(f"{self.name} has not taken everything after {patience:g} s; metrics.jsonl has it all")

    def _connect(self) -> _Wandb | _Mlflow:
        note = self._folder.path / f"{self.name}-run-id"
        known = note.read_text().strip() if note.exists() else None
        client = (_Wandb if self.name == "wandb" else _Mlflow)(self._folder, self._settings, known)
        write_text(note, client.id + "\n")
        return client

    def _serve(self) -> None:
        try:
            client = self._connect()
        except Exception as error:  # each client raises its own kinds
            remedy = f"; pip install 'posdiff[{self.name}]'" if isinstance(error, ImportError) else ""
            log.warning(f"training goes on without {self.name}: {first_line(error)}{remedy}")
            return
        working = True
        while job := self._jobs.get():
            try:
                job(client)
                working = True
            except Exception as error:
                if working:
                    log.warning(f"{self.name} failed, and will be tried again: {first_line(error)}")
                working = False
