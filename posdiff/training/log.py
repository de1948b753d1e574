"""What the leader writes into a run folder as training goes: metrics.jsonl, TensorBoard and the trackers."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError, first_line
from posdiff.io.run_folder import RunFolder
from posdiff.io.staging import write_text
from posdiff.training.trackers import Sample, Tracker, as_html

_PATIENCE_AT_THE_END, _PATIENCE_AT_A_STOP = 120, 15  # seconds, for a tracker to send what is left


class RunLog:
    def __init__(self, config: RunConfig, step: int, validated: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.folder = folder = RunFolder(config.out)
        # Whatever came after the checkpoint is about to happen again.
        kept = [row for row in folder.rows() if row["step"] <= (step if "loss" in row else validated)]
        write_text(folder.metrics, "".join(json.dumps(row) + "\n" for row in kept))
        self.board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=step + 1)
        self.trackers = [Tracker(name, folder, config) for name in dict.fromkeys(config.train.trackers)]

    def write(self, step: int, values: Mapping[str, Any]) -> None:
        numbers = dict(_numbers(values))
        try:
            with self.folder.metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **values}) + "\n")
            for name, value in numbers.items():
                self.board.add_scalar(name, value, step)
        except OSError as error:
            raise InputError(f"cannot write to {self.folder.path}: {first_line(error)}") from error
        for tracker in self.trackers:
            tracker.write(step, numbers)

    def show(self, step: int, sample: Sample) -> None:
        if isinstance(sample, Image.Image):
            self.board.add_image("sample", np.asarray(sample.convert("RGB")), step, dataformats="HWC")
        else:
            self.board.add_text("sample", as_html(sample), step)
        for tracker in self.trackers:
            tracker.show(step, sample)

    def close(self, completed: bool) -> None:
        self.board.close()
        for tracker in self.trackers:
            tracker.close(completed, _PATIENCE_AT_THE_END if completed else _PATIENCE_AT_A_STOP)


def _numbers(values: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if isinstance(value, dict):
            for case, result in value.items():
                yield from (
                    (f"{name}/{metric}/{case}", estimate["mean"]) for metric, estimate in result["metrics"].items()
                )
        elif value is not None:
            yield name, value
