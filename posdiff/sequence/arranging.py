"""The order that best suits scores of pairs, and how firmly each element sits in it.

    score = sum of next[i, j] over neighbours + sum of before[i, j] over all i that come before j

Confidence is the share of searches that keep an element's place when noise is added to `next`: perturb-and-MAP
(Papandreou and Yuille, 2011).
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from posdiff.core.assignment import with_pins
from posdiff.core.cores import usable_cores
from posdiff.core.sets import ElementSet, Floats, Ints, Ranked, Solution
from posdiff_kernels import _C

_STARTS, _KICKS, _SAMPLES = 4, 20, 24
_FULL_EFFORT_UP_TO = 100  # elements
_PIN = 1e4


class PairScores(NamedTuple):
    next: Floats  # [N + 1, N + 1]; the last row is for opening the sequence, and the last column for ending it
    before: Floats  # [N, N]

    def of(self, order: Ints) -> float:
        tour = np.r_[-1, order, -1]
        return float(self.next[tour[:-1], tour[1:]].sum() + np.triu(self.before[np.ix_(order, order)], 1).sum())

    def improved(self, order: Ints) -> Ints:
        return np.array(_C.improved_order(order, self.next, self.before))

    def with_ends_pinned(self, given: ElementSet) -> "PairScores":
        joins = self.next.copy()
        for element, (rank, _) in given.pins.items():
            joins[-1, element] += _PIN * (rank == 0)
            joins[element, -1] += _PIN * (rank == len(given) - 1)
        return self._replace(next=joins)


def _improved_each(searches: list[tuple[PairScores, Ints]]) -> list[Ints]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(lambda search: PairScores.improved(*search), searches))


def arranged(scores: PairScores, given: ElementSet, noise: float, orders: int, has_direction: bool = True) -> Solution:
    """Without a direction, an order and its reverse are one, and only a pin can choose between them."""
    count, rng, scores = len(given), np.random.default_rng(given.seed), scores.with_ends_pinned(given)
    effort = min(1, _FULL_EFFORT_UP_TO / count)
    best = max(_improved_each([(scores, rng.permutation(count)) for _ in range(_STARTS)]), key=scores.of)
    for _ in range(round(_KICKS * effort)):
        first, second, third, fourth = np.split(best, np.sort(rng.integers(count + 1, size=3)))
        best = max(best, scores.improved(np.r_[fourth, third, second, first]), key=scores.of)
    noisy = (scores._replace(next=scores.next + rng.gumbel(0, noise, scores.next.shape)) for _ in range(_SAMPLES))
    samples = np.array(_improved_each([(one, best) for one in noisy])).argsort(1)
    slots = best.argsort()
    if not has_direction:
        misses = [
            sum(abs(one[at] - rank) for at, (rank, _) in given.pins.items()) for one in (slots, count - 1 - slots)
        ]
        slots = slots if misses[0] <= misses[1] else count - 1 - slots
        samples = np.where((samples - samples.mean()) @ slots[:, None] >= 0, samples, count - 1 - samples)
    confidence = ((samples == slots).sum(0) + 1 / count) / (_SAMPLES + 1)
    if not has_direction and not given.pins:
        confidence = np.where(2 * slots == count - 1, confidence, confidence / 2)
    others = [Ranked(one, scores.of(one.argsort())) for one in np.unique(samples, axis=0) if (one != slots).any()]
    ranked = [Ranked(slots, scores.of(slots.argsort())), *sorted(others, key=lambda one: -one.score)]
    return Solution.upright(with_pins(slots, given), confidence, ranked[:orders])
