"""Means with 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posdiff.core.task import Score

_RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None with fewer than two groups
    high: float | None


def estimate(scores: Sequence[Score], groups: Sequence[str]) -> Estimate:
    """A percentile bootstrap over groups, or Wilson's interval for independent yes-or-no outcomes."""
    values, weights = np.array(scores, float).T
    _, group_of = np.unique(groups, return_inverse=True)
    sums, totals = np.bincount(group_of, values * weights), np.bincount(group_of, weights)
    sums, totals = sums[totals > 0], totals[totals > 0]
    mean = float(sums.sum() / totals.sum()) if len(totals) else 0.0
    if len(totals) < 2:
        return Estimate(mean, None, None)
    if (totals == 1).all() and np.isin(sums, (0, 1)).all():
        from scipy.stats import binomtest

        interval = binomtest(int(sums.sum()), len(sums)).proportion_ci(method="wilson")
        return Estimate(mean, min(float(interval.low), mean), max(float(interval.high), mean))
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([sums[draw].sum() / totals[draw].sum() for draw in draws], (0.025, 0.975))
    return Estimate(mean, float(low), float(high))
