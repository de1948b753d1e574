"""Micro-batches within a budget, from this rank's streams, resumable at any of them."""

import io
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.core.sets import Example
from posdiff.io.examples import BadSample, training_example
from posdiff.io.partition import Partition, Position
from posdiff.io.sources import Source
from posdiff.training.stopping import ignore_stop_signals
from posdiff.training.streams import Stream, micro_budget

_MOST_BAD_IN_A_BATCH = 1000


class HostBatch(NamedTuple):
    examples: list[Example]
    skipped: list[str]  # why
    position: Position  # of its partition, after it


def batches(config: RunConfig, source: Source, number: int, partitions: int, position: Position) -> Iterator[HostBatch]:
    """One partition's, without end."""
    partition, weights = Partition(number, partitions, config.seed, config.data.shuffle), config.data.weights
    examples: list[Example] = []
    skipped: list[str] = []
    spent, budget = 0, micro_budget(config)
    for record, rng, after in partition.mixed(source.by_name() if weights else [source], weights or [1], position):
        try:
            example = training_example(config.task, record, rng)
        except BadSample as error:
            skipped.append(str(error))
            if len(skipped) >= _MOST_BAD_IN_A_BATCH:
                raise InputError(f"nearly no sample can be read, such as {error}") from error
        else:
            cost = config.task.cost(example.given)
            if examples and (spent + cost > budget or len(examples) == config.data.sets):
                yield HostBatch(examples, skipped, position)
                examples, skipped, spent = [], [], 0
            examples.append(example)
            spent += cost
        position = after


class _InTurn(IterableDataset[HostBatch | InputError | bytes]):
    """What one worker does."""

    def __init__(self, partitions: Sequence[Iterator[HostBatch]]) -> None:
        self.partitions = partitions

    def __iter__(self) -> Iterator[HostBatch | InputError | bytes]:
        try:
            for batch in map(next, cycle(self.partitions)):
                yield _as_bytes(batch) if get_worker_info() else batch
        except InputError as error:
            yield InputError(str(error))  # raised in a worker, it would arrive wrapped in a traceback


def _as_bytes(batch: HostBatch) -> bytes:
    """Each tensor that left a worker as itself would hold a file descriptor open."""
    torch.save(batch, buffer := io.BytesIO(), pickle_protocol=5, _use_new_zipfile_serialization=False)
    return buffer.getvalue()


def _started(work: _InTurn, in_a_worker: bool, ahead: int) -> Iterator[Any]:
    if not in_a_worker:
        return iter(work)
    return iter(
        DataLoader(
            work, batch_size=None, num_workers=1, prefetch_factor=ahead, collate_fn=lambda batch: batch,
            worker_init_fn=ignore_stop_signals, multiprocessing_context="fork",
        )
    )  # fmt: skip


class Loader:
    """Serves this rank's streams in turn. `streams` is its whole state."""

    def __init__(self, config: RunConfig, source: Source, streams: Sequence[Stream], rank: int, ranks: int) -> None:
        self.streams = {number: list(streams[number]) for number in range(rank, len(streams), ranks)}
        in_turn = [partition for turn in zip(*self.streams.values(), strict=True) for partition in turn]
        count, total = min(max(1, config.data.workers), len(in_turn)), sum(map(len, streams))
        shares = [
            [batches(config, source, number, total, at) for number, at in in_turn[first::count]]
            for first in range(count)
        ]
        ahead = 1 + -(-len(self.streams) * config.train.accumulate // max(count, 1))  # a whole step, and one more
        self._workers = [_started(_InTurn(share), config.data.workers > 0, ahead) for share in shares]
        self._turns = cycle([(stream, at % count) for at, stream in zip(range(len(in_turn)), cycle(self.streams))])

    def take(self) -> HostBatch:
        stream, worker = next(self._turns)
        batch = next(self._workers[worker])
        if isinstance(batch, InputError):
            raise batch
        if isinstance(batch, bytes):
            batch = torch.load(io.BytesIO(batch), weights_only=False)  # our own worker wrote it
        (number, _), *others = self.streams[stream]
        self.streams[stream] = [*others, (number, batch.position)]
        return batch

    def close(self) -> None:
        processes = [process for worker in self._workers for process in getattr(worker, "_workers", [])]
        self._workers = []
        for process in processes:
            process.kill()  # they ignore TERM, so one stuck in a download would hold up the exit
