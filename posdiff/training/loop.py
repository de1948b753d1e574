"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import Tensor

from posdiff.config.model_file import StoredModel, read_models, write_model
from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.evaluation.summaries import describe_summary
from posdiff.io.console import log, progress
from posdiff.io.images import write_image
from posdiff.io.run_folder import RunFolder
from posdiff.nn.batch import collate
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine
from posdiff.training.loader import Delivery, Loader
from posdiff.training.log import RunLog
from posdiff.training.optimiser import lr_factor
from posdiff.training.preparation import Sources, initial_model
from posdiff.training.resume import Checkpoint, Progress, write_checkpoint
from posdiff.training.stopping import SIGNALS, Stopped, StopRequest
from posdiff.training.validation import Result, Validator

_LEAST_SAMPLES_TO_JUDGE = 200
_LEAST_STEPS_TO_JUDGE = 10
_BAD_SAMPLES_NAMED = 10


class Loop:
    def __init__(
        self, config: RunConfig, cluster: Cluster, sources: Sources, engine: Engine, start: Progress, stop: StopRequest
    ) -> None:
        self.config, self.cluster, self.sources, self.engine, self.stop = config, cluster, sources, engine, stop
        self.folder, self.at = RunFolder(config.out), start
        self.loader = Loader(config, sources.train, start.lanes[cluster.rank], cluster.ranks)
        self.lanes = list(self.loader.lanes)  # as of the last finished step
        self.validator = Validator(config, cluster, config.train.validate_with)
        self.log = cluster.own(lambda: RunLog(self.folder, start.step, start.validated) if cluster.leads else None)
        self.best = -math.inf
        self.window = torch.tensor(start.loss_window, device=cluster.device) / cluster.ranks
        self.timing = {"began": time.perf_counter(), "waited": 0.0, "elements": 0.0}
        self.named: set[str] = set()

    def run(self) -> None:
        train = self.config.train
        self._take_up_best()
        with progress("step", train.steps, self.at.step) as update:
            detail = ""
            while True:
                step, last = self.at.step, self.at.step >= train.steps
                if train.steps == 0 or (step > self.at.validated and (last or step % train.validate_every == 0)):
                    self._validate()
                if last:
                    break
                if step % train.checkpoint_every == 0 and step > 0:
                    self.save()
                self._step()
                if self.at.step % train.log_every == 0 or self.at.step == train.steps:
                    detail = self._log_row()
                update(self.at.step, detail)
        self._test()
        self.save()

    def close(self) -> None:
        self.loader.close()
        if self.log:
            self.log.close()

    def save(self) -> None:
        window = self.window.clone()
        dist.all_reduce(window)
        self._advance(lanes=self.cluster.gather(self.lanes), loss_window=tuple(window.tolist()))
        checkpoint = Checkpoint(self.config, self.at, self.engine.state())
        self.cluster.lead(lambda: write_checkpoint(self.folder.resume, checkpoint))

    def _advance(self, **changes: Any) -> None:
        self.at = self.at.model_copy(update=changes)

    def _on_leader(self, write: Callable[[RunLog], object]) -> None:
        self.cluster.on_leader(lambda: write(cast(RunLog, self.log)))

    def _step(self) -> None:
        deliveries, elements = self._agree_on_batches()
        # Noise and dropout follow from where we are, so a checkpoint needs no generator state.
        torch.manual_seed(
            int(np.random.default_rng([self.config.seed, self.cluster.rank, self.at.step]).integers(2**63))
        )
        batches = [collate(delivery.examples, self.cluster.device) for delivery in deliveries]
        self.window += self.engine.step(batches, elements, self.at.step)
        self.lanes = list(self.loader.lanes)
        self.timing["elements"] += elements
        self._advance(step=self.at.step + 1)

    def _agree_on_batches(self) -> tuple[list[Delivery], int]:
        """One exchange per step tells every rank the global count, and whether any has to stop."""
        began, deliveries, fault = time.perf_counter(), [], None
        try:
            deliveries = [self.loader.take() for _ in range(self.config.train.accumulate)]
        except InputError as error:
            fault = error
        self.timing["waited"] += time.perf_counter() - began
        examples = [example for delivery in deliveries for example in delivery.examples]
        skipped = [reason for delivery in deliveries for reason in delivery.skipped]
        own = [sum(len(example.given) for example in examples), len(examples), len(skipped), fault is not None]
        elements, good, bad, faults, *signals = self.cluster.add_up(
            own + [self.stop.signal_number == n for n in SIGNALS]
        )
        if bad:
            self._name_bad_samples(skipped)
        seen, bad = self.at.samples + good + bad, self.at.bad_samples + bad
        if not faults and bad > self.config.data.max_bad_share * max(seen, _LEAST_SAMPLES_TO_JUDGE):
            limit = self.config.data.max_bad_share
            faults = 1
            fault = InputError(f"{bad} of {seen} samples could not be read, above data.max_bad_share={limit}")
        if faults or any(signals):
            self.save()
        if faults:
            raise next(filter(None, self.cluster.gather(fault)))
        if any(signals):
            raise Stopped(next(number for number, count in zip(SIGNALS, signals, strict=True) if count), self.at.step)
        self._advance(samples=seen, bad_samples=bad)
        return deliveries, elements

    def _name_bad_samples(self, reasons: list[str]) -> None:
        for reason in (reason for own in self.cluster.gather(reasons) for reason in own):
            if reason not in self.named and len(self.named) < _BAD_SAMPLES_NAMED:
                self.named.add(reason)
                log.warning(f"skipping {reason}")

    def _log_row(self) -> str:
        train, step = self.config.train, self.at.step
        dist.all_reduce(self.window)
        total, skipped = self.window[0].item(), round(self.window[1].item() / self.cluster.ranks)
        steps, seconds = step - self.at.logged, time.perf_counter() - self.timing["began"]
        self._advance(logged=step, skipped_steps=self.at.skipped_steps + skipped)
        row = {
            "loss": total / (steps - skipped) if steps > skipped else None,
            "lr": train.lr * lr_factor(step - 1, train),
            "epoch": self.at.samples / len(self.sources.train),
            "elements_per_second": self.timing["elements"] / seconds,
            "data_wait": self.timing["waited"] / seconds,
            "bad_samples": self.at.bad_samples,
            "skipped_steps": self.at.skipped_steps,
        }
        self._on_leader(lambda run_log: run_log.write(step, row))
        self.window.zero_()
        self.timing = {"began": time.perf_counter(), "waited": 0.0, "elements": 0.0}
        if skipped:
            log.warning(f"skipped {skipped} of the last {steps} steps, whose loss or gradient was not finite")
        if skipped == steps >= _LEAST_STEPS_TO_JUDGE:
            raise InputError(f"training has diverged by step {step}; try a lower train.lr")
        return "" if row["loss"] is None else f"loss {row['loss']:.4f}"

    def _take_up_best(self) -> None:
        """A score counts only against the same validation and decoding. After a change, the model is scored again."""
        if not self.cluster.lead(self.folder.model.exists):
            return
        (stored,), notes = self.cluster.own(lambda: read_models(self.folder.model))
        score, val = notes.get("score"), self.sources.val
        if notes.get("judged_on") != self._judged_on() or not self.config.solves_as(stored.config):
            score = self.validator.run(stored.weights, val, self.config.data.val_limit).score if val else None
            self._keep(stored.weights, notes.get("step"), score)
        self.best = -math.inf if score is None else score

    def _keep(self, weights: Mapping[str, Tensor], step: int | None, score: float | None) -> None:
        self.best, model = -math.inf if score is None else score, StoredModel(self.config, weights)
        self.cluster.on_leader(
            lambda: write_model(self.folder.model, model, step=step, score=score, judged_on=self._judged_on())
        )

    def _judged_on(self) -> list[Any]:
        shards = [shard.sha256[:12] for shard in self.sources.val.shards[:16]] if self.sources.val else []
        return [shards, self.config.data.val_limit, list(self.config.train.validate_with)]

    def _validate(self) -> None:
        began, step, weights = time.perf_counter(), self.at.step, self.engine.weights(averaged=True)
        score = None
        if self.sources.val:
            try:
                result = self.validator.run(weights, self.sources.val, self.config.data.val_limit)
            except InputError:
                self.save()
                raise
            score = result.score
            log.info(f"step {step}: validation {self.config.task.headline} {score:.4f}")
            self._record("val", result, keep_picture=score >= self.best)
        if score is None or score >= self.best:
            self._keep(weights, step, score)
        self._advance(validated=step)
        self.timing["began"] += time.perf_counter() - began

    def _test(self) -> None:
        if not self.sources.test:
            return
        tester, untrained = Validator(self.config, self.cluster), None
        if self.config.train.test_untrained:
            first = self.cluster.own(lambda: initial_model(self.config, resuming=False).state_dict())
            untrained = tester.run(first, self.sources.test, None)
            log.info(f"before training, on data.test:\n{describe_summary(untrained.summary)}")
            self._record("untrained", untrained._replace(shown=[]), keep_picture=False)
        weights = self.cluster.own(lambda: read_models(self.folder.model)[0][0].weights)
        result = tester.run(weights, self.sources.test, None)
        log.info(f"the best model on data.test:\n{describe_summary(result.summary)}")
        self._record("test", result, keep_picture=True, untrained=untrained)

    def _record(self, split: str, result: Result, keep_picture: bool, untrained: Result | None = None) -> None:
        def write(run_log: RunLog) -> None:
            run_log.write(self.at.step, {split: result.summary, f"{split}_score": result.score})
            if result.shown:
                sample = result.sample(self.config.task, untrained)
                run_log.show(self.at.step, sample)
                if isinstance(sample, Image.Image) and keep_picture:
                    write_image(sample, self.folder.picture)

        self._on_leader(write)
