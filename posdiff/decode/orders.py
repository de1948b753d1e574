"""Orders from pairwise scores, and from the votes of other orders."""

from collections.abc import Sequence

import numpy as np

from posdiff.sets import Floats, Ints, Ranked
from posdiff_kernels import _C


def best_orders(before: Floats, wanted: int) -> list[Ranked]:
    """Maximises the sum of before[i, j] - before[j, i] over all i placed before j."""
    return [Ranked(np.argsort(order), score) for order, score in _C.best_orders(before - before.T, wanted)]


def vote_shares(votes: Sequence[Ints], cells: int) -> Floats:
    """[elements, cells]: the share of the votes that put each element in each slot."""
    shares = np.zeros((len(votes[0]), cells))
    for slots in votes:
        shares[np.arange(len(slots)), slots] += 1 / len(votes)
    return shares
