"""The order in which training meets its records.

An epoch lays the shards end to end in a new order, and gives every partition an equal stretch of that line, whatever
the number and sizes of the shards. A partition shuffles its stretch a block at a time. All of it follows from the seed,
so two numbers for each source are a partition's whole state.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from posdiff.core.task import Record
from posdiff.io.sources import Source

_SHARD_ORDER, _BLOCK_ORDER, _AUGMENTATION, _CHOICE_OF_SOURCE = range(4)  # what a generator is for


class Cursor(NamedTuple):
    epoch: int = 0
    taken: int = 0


Position = tuple[Cursor, ...]  # in each source


@dataclass(frozen=True)
class Partition:
    number: int
    partitions: int
    seed: int
    block: int

    def mixed(
        self, sources: Sequence[Source], weights: Sequence[float], position: Position
    ) -> Iterator[tuple[Record, np.random.Generator, Position]]:
        """As `records`, each from a source that is drawn by its weight."""
        cursors, shares = list(position), np.divide(weights, sum(weights))
        readers = [self.records(*both, at) for at, both in enumerate(zip(sources, cursors, strict=True))]
        while True:
            at = 0
            if len(sources) > 1:
                at = self._rng(_CHOICE_OF_SOURCE, self.number, *chain(*cursors)).choice(len(sources), p=shares)
            record, rng, cursors[at] = next(readers[at])
            yield record, rng, tuple(cursors)

    def records(
        self, source: Source, cursor: Cursor, source_number: int = 0
    ) -> Iterator[tuple[Record, np.random.Generator, Cursor]]:
        """Without end: each record, randomness of its own, and the cursor that comes after it."""
        (epoch, taken), suffix = cursor, [source_number] if source_number else []
        while True:
            skipped_blocks, skipped = divmod(taken, self.block)
            stretch: Iterator[Callable[[], Record]] = chain.from_iterable(
                source.readers(*run) for run in self.runs(source, epoch, skipped_blocks * self.block)
            )
            while block := list(islice(stretch, self.block)):
                order = self._rng(_BLOCK_ORDER, epoch, self.number, taken // self.block).permutation(len(block))
                for at in order[skipped:]:
                    taken += 1
                    yield (
                        block[at](),
                        self._rng(_AUGMENTATION, epoch, self.number, taken, *suffix),
                        Cursor(epoch, taken),
                    )
                skipped = 0
            epoch, taken = epoch + 1, 0

    def runs(self, source: Source, epoch: int, skip: int = 0) -> Iterator[tuple[int, range]]:
        """Its stretch of an epoch: each shard, and which of its samples."""
        # The remainder of total / partitions goes round, so that none is starved or runs ahead.
        total, turn = len(source), epoch % self.partitions
        start, end = ((total * edge + turn) // self.partitions for edge in (self.number, self.number + 1))
        if start + skip >= end:
            return
        rng = self._rng(_SHARD_ORDER, epoch)
        order = np.tile(rng.permutation(len(source.shards)), 2)  # twice, as the shifted line wraps round
        first, last = rng.integers(total) + np.array([start + skip, end])
        ends = source.sizes[order].cumsum()
        for at in range(ends.searchsorted(first, "right"), ends.searchsorted(last) + 1):
            begins = ends[at] - source.sizes[order[at]]
            if run := range(max(first - begins, 0), min(last, ends[at]) - begins):
                yield int(order[at]), run

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])
