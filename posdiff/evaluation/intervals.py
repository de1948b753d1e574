"""Means with 95% intervals, and whether two differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posdiff.core.sets import Floats
from posdiff.core.task import Score

_RESAMPLES, _AT_ONCE = 2000, 100


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None with fewer than two groups
    high: float | None


def by_group(scores: Sequence[Score], groups: Sequence[str]) -> tuple[Floats, Floats]:
    """The weighted sum, and the weight, of each group that has any."""
    values, weights, _ = np.array(scores, float).T
    _, group_of = np.unique(groups, return_inverse=True)
    sums, totals = (np.bincount(group_of, column).astype(float) for column in (values * weights, weights))
    return sums[totals > 0], totals[totals > 0]


def resampled_means(sums: Floats, totals: Floats, row: int = 0) -> Floats:
    """[resamples], for `sums` of [runs, groups].

    Groups are drawn alike at every call, which pairs the results. Each `row` draws its runs in its own way.
    """
    runs, groups = sums.shape
    of_groups, of_runs = np.random.default_rng(0), np.random.default_rng([1, row])
    means = []
    for _ in range(_RESAMPLES // _AT_ONCE):
        group_sums = sums[of_runs.integers(runs, size=(_AT_ONCE, runs))].mean(1)
        drawn = of_groups.integers(groups, size=(_AT_ONCE, groups))
        means.append(np.take_along_axis(group_sums, drawn, 1).sum(1) / totals[drawn].sum(1))
    return np.concatenate(means)


def estimate(scores: Sequence[Score], groups: Sequence[str]) -> Estimate:
    """A percentile bootstrap over groups, or Wilson's interval for a yes-or-no metric of independent sets."""
    sums, totals = by_group(scores, groups)
    mean = float(sums.sum() / totals.sum()) if len(totals) else 0.0
    if len(totals) < 2:
        return Estimate(mean, None, None)
    if scores[0].yes_or_no and len(totals) == len(scores):
        from scipy.stats import binomtest

        interval = binomtest(int(sums.sum()), len(sums)).proportion_ci(method="wilson")
        return Estimate(mean, min(float(interval.low), mean), max(float(interval.high), mean))
    low, high = np.quantile(resampled_means(sums[None], totals), (0.025, 0.975))
    return Estimate(mean, float(low), float(high))


def p_value(differences: Floats) -> float:
    """Two-sided, from resampled differences: p = 2 min(P(d <= 0), P(d >= 0)), with one added to each count."""
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    return min(1.0, float(2 * (rarer + 1) / (len(differences) + 1)))
