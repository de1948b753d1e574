"""Orders from pairwise scores."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from posdiff.core.sets import Floats, Ranked, Solution
from posdiff_kernels import _C


def best_orders(before: Floats, wanted: int) -> list[Ranked]:
    """Maximises the sum of before[i, j] - before[j, i] over all i placed before j."""
    return [Ranked(np.argsort(order), score) for order, score in _C.best_orders(before - before.T, wanted)]


def judged_by_pairs(before: Floats, ranked: Sequence[Ranked], orders: int) -> Solution:
    """The first of `ranked`. An element is as sure as its weakest margin against any other."""
    slots = ranked[0].slots
    agreement = expit((before - before.T) * np.sign(slots[None] - slots[:, None]))
    np.fill_diagonal(agreement, 1)
    return Solution.upright(slots, agreement.min(1), ranked[:orders])
