"""Quarter turns that make the pieces of one puzzle agree with each other and stand upright."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from posdiff.sets import Floats, Ints


def agree_on_turns(mates: Ints, log_mate: Floats) -> Ints:
    """Follows a maximum spanning forest of the seams. The result holds up to one turn of the whole."""
    pieces = len(mates) // 4
    best = np.argsort(-log_mate, axis=1, kind="stable")[:, :2]
    mates, log_mate = np.take_along_axis(mates, best, 1), np.take_along_axis(log_mate, best, 1)
    turns, groups = np.zeros(pieces, np.int64), DisjointSet(range(pieces))
    for index in np.argsort(-log_mate, axis=None, kind="stable").tolist():
        small, large = index // mates.shape[1], int(mates.flat[index])
        if groups.connected(small // 4, large // 4):
            continue
        if groups.subset_size(small // 4) > groups.subset_size(large // 4):
            small, large = large, small
        mismatch = (small - turns[small // 4]) - (large - turns[large // 4]) - 2
        turns[list(groups.subset(small // 4))] += mismatch
        groups.merge(small // 4, large // 4)
    return turns % 4


def most_upright(turns: Ints, log_facing: Floats, choices: Sequence[int]) -> int:
    """The extra turn of the whole under which sides face the way that they look as if they should."""

    def likelihood(extra: int) -> float:
        directions = (np.arange(4) - turns[:, None] - extra).ravel() % 4
        return float(log_facing[np.arange(len(directions)), directions].sum())

    return max(choices, key=likelihood)
