"""Batches within a budget, from this rank's lanes, resumable at any batch."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.core.sets import Example
from posdiff.evaluation.examples import BadSample, training_example
from posdiff.io.sources import Source
from posdiff.io.stream import Cursor, Lane
from posdiff.training.stopping import ignore_stop_signals

_MOST_BAD_IN_A_BATCH = 1000


class Delivery(NamedTuple):
    examples: list[Example]
    skipped: list[str]  # why
    cursor: Cursor


class _Deliveries(IterableDataset[Delivery | InputError | bytes]):
    def __init__(self, config: RunConfig, lanes: Sequence[tuple[Lane, Cursor]]) -> None:
        self.task, self.data, self.lanes = config.task, config.data, lanes

    def __iter__(self) -> Iterator[Delivery | InputError | bytes]:
        worker = get_worker_info()
        try:
            for delivery in self._deliveries(*self.lanes[worker.id if worker else 0]):
                yield _as_bytes(delivery) if worker else delivery
        except InputError as error:
            yield InputError(str(error))  # raised in a worker, it would arrive wrapped in a traceback

    def _deliveries(self, lane: Lane, cursor: Cursor) -> Iterator[Delivery]:
        examples: list[Example] = []
        skipped: list[str] = []
        spent = 0
        for record, rng, after in lane.records(cursor):
            try:
                example = training_example(self.task, record, rng)
            except BadSample as error:
                skipped.append(str(error))
                if len(skipped) >= _MOST_BAD_IN_A_BATCH:
                    raise InputError(f"nearly no sample can be read, such as {error}") from error
            else:
                cost = self.task.cost(example.given)
                if examples and (spent + cost > self.data.budget or len(examples) == self.data.sets):
                    yield Delivery(examples, skipped, cursor)
                    examples, skipped, spent = [], [], 0
                examples.append(example)
                spent += cost
            cursor = after


def _as_bytes(delivery: Delivery) -> bytes:
    """Each tensor that left a worker as itself would hold a file descriptor open."""
    torch.save(delivery, buffer := io.BytesIO(), pickle_protocol=5, _use_new_zipfile_serialization=False)
    return buffer.getvalue()


def lanes_per_rank(config: RunConfig) -> int:
    return max(1, config.data.workers)


def _unchanged(delivery: Delivery) -> Delivery:
    return delivery


class Loader:
    """`lanes` holds (lane number, cursor) in the order of their turns: it is the whole state."""

    def __init__(self, config: RunConfig, source: Source, lanes: Sequence[tuple[int, Cursor]], ranks: int) -> None:
        self.lanes = list(lanes)
        starts = [
            (Lane(source, number, ranks * len(lanes), config.seed, config.data.shuffle), at) for number, at in lanes
        ]
        self._deliveries: Iterator[Any] = iter(
            DataLoader(
                _Deliveries(config, starts),
                batch_size=None,
                num_workers=config.data.workers,
                collate_fn=_unchanged,  # type: ignore[arg-type]
                worker_init_fn=ignore_stop_signals,
                multiprocessing_context="fork" if config.data.workers else None,
            )
        )

    def take(self) -> Delivery:
        delivery = next(self._deliveries)
        if isinstance(delivery, InputError):
            raise delivery
        if isinstance(delivery, bytes):
            delivery = torch.load(io.BytesIO(delivery), weights_only=False)  # our own worker wrote it
        self.lanes.append((self.lanes.pop(0)[0], delivery.cursor))
        return delivery

    def close(self) -> None:
        workers = getattr(self._deliveries, "_workers", [])
        self._deliveries = iter(())
        for worker in workers:
            worker.kill()  # they ignore TERM, so one stuck in a download would hold up the exit
