"""The chance baseline, for any task."""

from typing import Literal

import numpy as np

from posdiff.core.assignment import with_pins
from posdiff.core.method import Method, MethodConfig, Parts
from posdiff.core.sets import ANY_TURN, Batch, ElementSet, Ranked, Solution

_STREAM = 0xD1CE  # apart from the streams that shuffle the sets, or one could undo another


class RandomConfig(MethodConfig):
    kind: Literal["random"] = "random"

    def build(self, parts: Parts) -> "Random":
        return Random()


class Random(Method):
    """Deals the same slots to every set of a shape. As sets arrive shuffled or sorted by a hash, that is chance."""

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [self._deal(one, orders) for one in batch.sets]

    def _deal(self, given: ElementSet, orders: int) -> Solution:
        rng, size, cells = np.random.default_rng([_STREAM, *given.grid, given.seed]), len(given), given.grid.cells
        slots = with_pins(rng.permutation(cells)[:size], given)
        turns, confidence = rng.choice(given.possible_turns, size), np.full(size, 1 / cells)
        for element, (_, turn) in given.pins.items():
            turns[element], confidence[element] = turns[element] if turn == ANY_TURN else turn, 1
        return Solution(slots, turns, confidence, (Ranked(slots, 0.0),)[:orders])
