"""The order in which training meets its records.

Each loader worker of each rank is a lane. An epoch lays the shards end to end in a new order, and
gives every lane an equal stretch of that line, whatever the number and sizes of the shards. A lane
shuffles its stretch a block at a time. All of it follows from the seed, so two numbers are a
lane's whole state.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from posdiff.core.task import Record
from posdiff.io.sources import Source


class Cursor(NamedTuple):
    epoch: int = 0
    taken: int = 0


@dataclass(frozen=True)
class Lane:
    source: Source
    index: int
    lanes: int
    seed: int
    block: int

    def records(self, cursor: Cursor) -> Iterator[tuple[Record, np.random.Generator, Cursor]]:
        """Without end: each record, randomness of its own, and the cursor that comes after it."""
        epoch, taken = cursor
        while True:
            skipped_blocks, skipped = divmod(taken, self.block)
            stretch = self._stretch(epoch, skipped_blocks * self.block)
            while block := list(islice(stretch, self.block)):
                order = self._rng(1, epoch, self.index, taken // self.block).permutation(len(block))
                for at in order[skipped:]:
                    taken += 1
                    yield block[at], self._rng(2, epoch, self.index, taken), Cursor(epoch, taken)
                skipped = 0
                block.clear()
            epoch, taken = epoch + 1, 0

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def _stretch(self, epoch: int, skip: int) -> Iterator[Record]:
        rng, total = self._rng(0, epoch), len(self.source)
        order, shift = rng.permutation(len(self.source.shards)).tolist(), int(rng.integers(total))
        # The remainder of total / lanes goes round, so that no lane is starved or runs ahead.
        start, end = ((total * edge + epoch % self.lanes) // self.lanes for edge in (self.index, self.index + 1))
        first, last = shift + start + skip, shift + end
        for index in order * 2:  # the shifted line wraps round
            samples = self.source.shards[index].samples
            if max(first, 0) < min(last, samples):
                yield from islice(self.source.read(index), max(first, 0), last if last < samples else None)
            first, last = first - samples, last - samples
