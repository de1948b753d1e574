"""Orders from pairwise scores."""

import numpy as np

from posdiff.core.sets import Floats, Ranked
from posdiff_kernels import _C


def best_orders(before: Floats, wanted: int) -> list[Ranked]:
    """Maximises the sum of before[i, j] - before[j, i] over all i placed before j."""
    return [Ranked(np.argsort(order), score) for order, score in _C.best_orders(before - before.T, wanted)]
