"""The training loop."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import zip_longest
from typing import Any, NamedTuple, cast

from PIL import Image

from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.core.sets import Example
from posdiff.evaluation.summaries import describe_summary
from posdiff.io.console import log, progress
from posdiff.io.images import write_image
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source
from posdiff.nn.batch import collate
from posdiff.nn.flops import peak_flops
from posdiff.training.best import BestModel
from posdiff.training.checkpoint import CheckpointWriter
from posdiff.training.cluster import Cluster
from posdiff.training.deepspeed_config import uses_bf16
from posdiff.training.engine import Engine, MicroBatch
from posdiff.training.fragments import Fragments, fragments_of
from posdiff.training.loader import HostBatch, Loader
from posdiff.training.log import RunLog
from posdiff.training.meter import Meter
from posdiff.training.optimiser import lr_factor
from posdiff.training.plain_model import PlainModel
from posdiff.training.preparation import Sources, initial_model
from posdiff.training.profiling import profiling
from posdiff.training.resume import Progress
from posdiff.training.stopping import SIGNALS, Stopped
from posdiff.training.streams import micro_batches_per_rank, noise_seed
from posdiff.training.validation import CALIBRATED_RECORDS, Result, validate
from posdiff.training.watchdog import Watchdog

_LEAST_SAMPLES_TO_JUDGE = 200
_LEAST_STEPS_TO_JUDGE = 10
_BAD_SAMPLES_NAMED = 10


class Prepared(NamedTuple):
    config: RunConfig
    sources: Sources
    plain: PlainModel  # as `train.validate_with` has it
    filler: Example  # for a rank that is one micro-batch short
    flops_per_element: float


class Loop:
    """All ranks call each of its methods together."""

    def __init__(
        self, prepared: Prepared, cluster: Cluster, engine: Engine, start: Progress, watchdog: Watchdog
    ) -> None:
        self.config, self.sources, self.plain, self.filler, flops_per_element = prepared
        self.cluster, self.engine, self.watchdog, self.stop = cluster, engine, watchdog, watchdog.stop
        config, self.completed = self.config, False
        self.folder, self.at = RunFolder(config.out), start
        self.loader = Loader(config, self.sources.train, start.streams, cluster.rank, cluster.ranks)
        self.streams = dict(self.loader.streams)  # as of the last finished step
        self.log = cluster.on_leader(lambda: RunLog(config, start.step, start.validated))
        self.best = BestModel(config, cluster, self.sources.val)
        self.checkpoints = CheckpointWriter(self.folder.resume, config.train.keep_checkpoints, cluster)
        peak = cluster.from_leader(lambda: peak_flops(cluster.device, uses_bf16(config.train, cluster.device)))
        self.meter = Meter(cluster, start.sums, flops_per_element, peak)
        self.named: set[str] = set()

    def run(self) -> None:
        train, began, first = self.config.train, time.monotonic(), self.at.step
        if not self.best.take_up(self.engine.weights(averaged=True), self._validated) and self.at.validated > 0:
            self._rebuild_best()
        self.meter.leave_out(time.perf_counter() - self.meter.began)
        traced = profiling(train.profile * self.cluster.is_leader, max(train.steps - first, 0), self.folder.trace)
        with progress("step", train.steps, first) as update, traced as after_step:
            detail = ""
            while True:
                step, last = self.at.step, self.at.step >= train.steps
                if train.steps == 0 or (step > self.at.validated and (last or step % train.validate_every == 0)):
                    self._validate()
                if last:
                    break
                if step % train.checkpoint_every == 0 and step > 0:
                    self.save(wait=False)
                self._step()
                after_step()
                if self.at.step % train.log_every == 0 or self.at.step == train.steps:
                    detail = self._log_row()
                update(self.at.step, detail)
        self._finish()
        score = f", with a validation {self.config.task.headline} of {self.best.score:.4f}" if self.sources.val else ""
        duration = timedelta(seconds=round(time.monotonic() - began))
        log.info(f"{self.at.step - first:,} steps took {duration}; the model is that of step {self.best.step:,}{score}")

    def close(self) -> None:
        self.loader.close()
        self.checkpoints.close()
        if self.log:
            self.log.close(self.completed)

    def save(self, wait: bool = True) -> None:
        self.watchdog.doing = f"saving step {self.at.step}"
        streams = {
            number: stream for of_rank in self.cluster.gather(self.streams) for number, stream in of_rank.items()
        }
        at = self.at.model_copy(
            update={"streams": [streams[number] for number in sorted(streams)], "sums": self.meter.totals()}
        )
        fields = {"config": self.config.model_dump(mode="json"), "progress": at.model_dump(mode="json")}
        self.checkpoints.start(at.step, fields, self.engine.state())
        if wait:
            self.checkpoints.finish()

    def _advance(self, **changes: Any) -> None:
        self.at = self.at.model_copy(update=changes)

    def _on_leader(self, write: Callable[[RunLog], object]) -> None:
        self.cluster.on_leader(lambda: write(cast(RunLog, self.log)))

    def _step(self) -> None:
        self.watchdog.doing, device = f"step {self.at.step + 1}", self.cluster.device
        batches, elements = self._agree_on_batches()
        seeds = [noise_seed(self.config, stream, self.at.step) for stream in self.streams]
        micro_batches = [
            MicroBatch(*collate(batch.examples, device), seed) for batch, seed in zip_longest(batches, seeds)
        ]
        if len(micro_batches) < micro_batches_per_rank(self.config, self.cluster.ranks):
            micro_batches.append(MicroBatch(*collate([self.filler], device), counts=False))
        self.engine.forward_seconds = 0.0
        figures = self.engine.step(micro_batches, elements, self.at.step)
        self.meter.add_step(figures, elements, self.engine.forward_seconds)
        self.streams = dict(self.loader.streams)
        self._advance(step=self.at.step + 1, flops=self.at.flops + elements * self.meter.flops_per_element)
        self.stop.advanced = True

    def _take_batches(self) -> list[HostBatch]:
        return [self.loader.take() for _ in range(len(self.streams) * self.config.train.accumulate)]

    def _agree_on_batches(self) -> tuple[list[HostBatch], int]:
        """One exchange a step tells every rank the global count, whether any has to stop, and if all have saved."""
        began, batches, fault = time.perf_counter(), list[HostBatch](), None
        self.watchdog.wants_data = True
        try:
            batches = self.stop.unless_stopped(self._take_batches) or []
        except InputError as error:
            fault = error
        self.watchdog.wants_data = False
        self.meter.waited += time.perf_counter() - began
        sizes = [len(example.given) for batch in batches for example in batch.examples]
        skipped = [reason for batch in batches for reason in batch.skipped]
        counts = [sum(sizes), len(sizes), len(skipped), fault is not None, self.checkpoints.is_writing]
        elements, good, bad, faults, writing, *signals = self.cluster.sum(counts + self._signals())
        if not writing:
            self.checkpoints.finish()
        if bad:
            self._name_bad_samples(skipped)
        seen, bad, limit = self.at.samples + good + bad, self.at.bad_samples + bad, self.config.data.max_bad_share
        if not faults and bad > limit * max(seen, _LEAST_SAMPLES_TO_JUDGE):
            faults, fault = (
                1,
                InputError(f"{bad} of {seen} samples could not be read, above data.max_bad_share={limit}"),
            )
        self._stop_if_asked(signals)  # first, as the signal may also have ended a pipe: command
        if faults:
            self.save()
            self.cluster.raise_on_all(fault)
        self._advance(samples=seen, bad_samples=bad)
        return batches, elements

    def _name_bad_samples(self, reasons: list[str]) -> None:
        for reason in (reason for of_rank in self.cluster.gather(reasons) for reason in of_rank):
            if reason not in self.named and len(self.named) < _BAD_SAMPLES_NAMED:
                self.named.add(reason)
                log.warning(f"skipping {reason}")

    def _log_row(self) -> str:
        train, step, steps = self.config.train, self.at.step, self.at.step - self.at.logged
        row = self.meter.row(steps, train.steps - step)
        self._advance(logged=step, skipped_steps=self.at.skipped_steps + (skipped := row["skipped_steps"]))
        row |= {"lr": train.lr * lr_factor(step - 1, train), "epoch": self.at.samples / len(self.sources.train)}
        row |= {name: getattr(self.at, name) for name in ("bad_samples", "skipped_steps", "flops")}
        self._on_leader(lambda run_log: run_log.write(step, row))
        self.meter.restart()
        if skipped:
            log.warning(f"skipped {skipped} of the last {steps} steps, whose loss or gradient was not finite")
        if skipped == steps >= _LEAST_STEPS_TO_JUDGE:
            raise InputError(f"training has diverged by step {step}; try a lower train.lr")
        speed = f"{row['elements_per_second']:,.0f} elements/s, MFU {row['mfu']:.0%}"
        speed += f", {timedelta(seconds=round(row['eta_seconds']))} to go"
        return speed if row["loss"] is None else f"loss {row['loss']:.4f}, {speed}"

    def _stop_if_asked(self, counts: Sequence[int]) -> None:
        """`counts` are the ranks that have had each signal."""
        if any(counts):
            self.save()
            raise Stopped(next(number for number, count in zip(SIGNALS, counts, strict=True) if count), self.at.step)

    def _signals(self) -> list[int]:
        return [self.stop.signal_number == number for number in SIGNALS]

    def _scored(
        self, plain: PlainModel, weights: Fragments, source: Source, limit: int | None, rerank: bool = False
    ) -> Result:
        self.checkpoints.finish()
        self.watchdog.doing = f"validation at step {self.at.step}"
        try:
            result = validate(plain, weights, source, limit, rerank)
        except InputError:
            self.save()
            raise
        if result is None:
            self._stop_if_asked(self.cluster.sum(self._signals()))
        return cast(Result, result)

    def _validated(self, weights: Fragments) -> Result | None:
        val = self.sources.val
        return self._scored(self.plain, weights, val, self.config.data.val_limit) if val else None

    def _rebuild_best(self) -> None:
        log.warning(
            f"{self.folder.model} and its copy are gone. It is made again from the checkpoint of step {self.at.step} "
            "and scored, but an earlier step may have been better"
        )
        weights = self.engine.weights(averaged=True)
        self.best.offer(weights, self.at.step, self.at.flops, self._validated(weights), remade=True)

    def _validate(self) -> None:
        began, step, weights = time.perf_counter(), self.at.step, self.engine.weights(averaged=True)
        if result := self._validated(weights):
            log.info(f"step {step}: validation {self.config.task.headline} {result.score:.4f}")
            self._record("val", result, keep_picture=result.score >= self.best.score)
        self.best.offer(weights, step, self.at.flops, result)
        self._advance(validated=step)
        self.stop.advanced = self.stop.advanced or step < self.config.train.steps
        self.meter.leave_out(time.perf_counter() - began)

    def _finish(self) -> None:
        self._advance(validated=self.at.step - 1)  # a run that is stopped from here on has not finished
        if self.config.rerank and self.sources.val:
            self._calibrate_reranking(self.sources.val)
        if self.sources.test:
            self._test(self.sources.test)
        self._advance(validated=self.at.step)
        self.save()
        self.completed = True

    def _calibrate_reranking(self, val: Source) -> None:
        """Validation leaves the re-ranker out, which is slow and does not train."""
        weights = self.best.weights(self.engine.weights(averaged=True))
        limit = min(self.config.data.val_limit or CALIBRATED_RECORDS, CALIBRATED_RECORDS)
        try:
            calibration = self._scored(self.plain, weights, val, limit, rerank=True).calibration
        except InputError as error:
            return log.warning(
                f"the re-ranker's confidence is not calibrated, which `posdiff calibrate` mends: {error}"
            )
        self.best.write(
            weights, self.best.notes | {"calibration": {**self.best.notes.get("calibration", {}), **calibration}}
        )

    def _test(self, test: Source) -> None:
        plain, untrained = PlainModel(self.config.model_part(), self.config, self.cluster, self.stop), None
        if self.config.train.test_untrained:
            first = self.cluster.on_all(
                lambda: initial_model(self.config, False, self.cluster.rank).to(self.cluster.device)
            )
            untrained = self._scored(plain, fragments_of(first, self.cluster.rank), test, None)
            log.info(f"before training, on data.test:\n{describe_summary(untrained.summary)}")
            self._record("untrained", untrained._replace(shown=[]), keep_picture=False)
        result = self._scored(plain, self.best.weights(self.engine.weights(averaged=True)), test, None)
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
