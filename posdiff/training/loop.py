"""The training loop."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image

from posdiff.config.model_file import read_models
from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.evaluation.summaries import describe_summary
from posdiff.io import pulse
from posdiff.io.console import log, progress
from posdiff.io.images import write_image
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source
from posdiff.nn.batch import collate
from posdiff.training.best import BestModel, Weights
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine
from posdiff.training.loader import Delivery, Loader
from posdiff.training.log import RunLog
from posdiff.training.optimiser import lr_factor
from posdiff.training.preparation import Sources, initial_model
from posdiff.training.resume import Checkpoint, Progress, write_checkpoint
from posdiff.training.stopping import SIGNALS, Stopped
from posdiff.training.validation import Result, Validator
from posdiff.training.watchdog import Watchdog

_LEAST_SAMPLES_TO_JUDGE = 200
_LEAST_STEPS_TO_JUDGE = 10
_BAD_SAMPLES_NAMED = 10


class Loop:
    def __init__(
        self, config: RunConfig, cluster: Cluster, sources: Sources, engine: Engine, start: Progress, watchdog: Watchdog
    ) -> None:
        self.config, self.cluster, self.sources, self.engine = config, cluster, sources, engine
        self.watchdog, self.stop, self.completed = watchdog, watchdog.stop, False
        self.folder, self.at = RunFolder(config.out), start
        self.loader = Loader(config, sources.train, start.lanes[cluster.rank], cluster.ranks)
        self.lanes = list(self.loader.lanes)  # as of the last finished step
        self.validator = Validator(config, cluster, self.stop, config.train.validate_with)
        self.log = cluster.own(lambda: RunLog(config, start.step, start.validated) if cluster.leads else None)
        self.best = BestModel(config, cluster, sources.val)
        self.window = torch.tensor(start.loss_window, device=cluster.device) / cluster.ranks
        self.timing = {"began": time.perf_counter(), "waited": 0.0, "elements": 0.0}
        self.named: set[str] = set()

    def run(self) -> None:
        train, began, first = self.config.train, time.monotonic(), self.at.step
        if not self.best.take_up(self._judge) and self.at.validated > 0:
            self._rebuild_best()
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
        self.completed = True
        score = f", with a validation {self.config.task.headline} of {self.best.score:.4f}" if self.sources.val else ""
        duration = timedelta(seconds=round(time.monotonic() - began))
        log.info(f"{self.at.step - first:,} steps took {duration}; the model is that of step {self.best.step:,}{score}")

    def close(self) -> None:
        self.loader.close()
        if self.log:
            self.log.close(self.completed)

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
        self.watchdog.doing = f"step {self.at.step + 1}"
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
        self.stop.advanced = True
        pulse.beat()

    def _take_batches(self) -> list[Delivery]:
        return [self.loader.take() for _ in range(self.config.train.accumulate)]

    def _agree_on_batches(self) -> tuple[list[Delivery], int]:
        """One exchange per step tells every rank the global count, and whether any has to stop."""
        began, deliveries, fault = time.perf_counter(), list[Delivery](), None
        self.watchdog.wants_data = True
        try:
            deliveries = self.stop.unless_stopped(self._take_batches) or []
        except InputError as error:
            fault = error
        self.watchdog.wants_data = False
        self.timing["waited"] += time.perf_counter() - began
        examples = [example for delivery in deliveries for example in delivery.examples]
        skipped = [reason for delivery in deliveries for reason in delivery.skipped]
        own = [sum(len(example.given) for example in examples), len(examples), len(skipped), fault is not None]
        elements, good, bad, faults, *signals = self.cluster.add_up(own + self._signals())
        if bad:
            self._name_bad_samples(skipped)
        seen, bad = self.at.samples + good + bad, self.at.bad_samples + bad
        if not faults and bad > self.config.data.max_bad_share * max(seen, _LEAST_SAMPLES_TO_JUDGE):
            limit = self.config.data.max_bad_share
            faults = 1
            fault = InputError(f"{bad} of {seen} samples could not be read, above data.max_bad_share={limit}")
        self._stop_if_asked(signals)  # first, as the signal may also have ended a pipe: command
        if faults:
            self.save()
            raise next(filter(None, self.cluster.gather(fault)))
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
        speed = f"{row['elements_per_second']:,.0f} elements/s"
        return speed if row["loss"] is None else f"loss {row['loss']:.4f}, {speed}"

    def _stop_if_asked(self, counts: Sequence[int]) -> None:
        """`counts` are the ranks that have had each signal."""
        if any(counts):
            self.save()
            raise Stopped(next(number for number, count in zip(SIGNALS, counts, strict=True) if count), self.at.step)

    def _signals(self) -> list[int]:
        return [self.stop.signal_number == number for number in SIGNALS]

    def _scored(self, validator: Validator, weights: Weights, source: Source, limit: int | None) -> Result:
        self.watchdog.doing = f"validation at step {self.at.step}"
        try:
            result = validator.run(weights, source, limit)
        except InputError:
            self.save()
            raise
        if result is None:
            self._stop_if_asked(self.cluster.add_up(self._signals()))
        return cast(Result, result)

    def _judge(self, weights: Weights) -> float | None:
        val = self.sources.val
        return self._scored(self.validator, weights, val, self.config.data.val_limit).score if val else None

    def _rebuild_best(self) -> None:
        log.warning(f"{self.folder.model} is gone, and is made again from the checkpoint of step {self.at.step}")
        weights = self.engine.weights(averaged=True)
        self.best.offer(weights, self.at.step, self._judge(weights))

    def _validate(self) -> None:
        began, step, weights = time.perf_counter(), self.at.step, self.engine.weights(averaged=True)
        score = None
        if self.sources.val:
            result = self._scored(self.validator, weights, self.sources.val, self.config.data.val_limit)
            score = result.score
            log.info(f"step {step}: validation {self.config.task.headline} {score:.4f}")
            self._record("val", result, keep_picture=score >= self.best.score)
        self.best.offer(weights, step, score)
        self._advance(validated=step)
        self.stop.advanced = self.stop.advanced or step < self.config.train.steps
        self.timing["began"] += time.perf_counter() - began

    def _test(self) -> None:
        if not self.sources.test:
            return
        tester, untrained = Validator(self.config, self.cluster, self.stop), None
        self._advance(validated=self.at.step - 1)  # a run that is stopped in its test has not finished
        if self.config.train.test_untrained:
            first = self.cluster.own(lambda: initial_model(self.config, resuming=False).state_dict())
            untrained = self._scored(tester, first, self.sources.test, None)
            log.info(f"before training, on data.test:\n{describe_summary(untrained.summary)}")
            self._record("untrained", untrained._replace(shown=[]), keep_picture=False)
        weights = self.cluster.own(lambda: read_models(self.folder.model)[0][0].weights)
        result = self._scored(tester, weights, self.sources.test, None)
        log.info(f"the best model on data.test:\n{describe_summary(result.summary)}")
        self._record("test", result, keep_picture=True, untrained=untrained)
        self._advance(validated=self.at.step)

    def _record(self, split: str, result: Result, keep_picture: bool, untrained: Result | None = None) -> None:
        def write(run_log: RunLog) -> None:
            run_log.write(self.at.step, {split: result.summary, f"{split}_score": result.score})
            if result.shown:
                sample = result.sample(self.config.task, untrained)
                run_log.show(self.at.step, sample)
                if isinstance(sample, Image.Image) and keep_picture:
                    write_image(sample, self.folder.picture)

        self._on_leader(write)
