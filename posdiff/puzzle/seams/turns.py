"""Quarter turns that make the pieces of one puzzle agree with each other and stand upright."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from posdiff.core.sets import ANY_TURN, ElementSet, Floats, Ints
from posdiff.nn.batch import SetBatch
from posdiff.puzzle.seams.blocks import Evidence, extent, rigid_blocks, trimmed
from posdiff.puzzle.seams.probabilities import Probabilities


def estimate_turns(batch: SetBatch, likely: Probabilities, log_facing: Tensor) -> Tensor:
    turns = np.zeros(batch.packing.total, np.int64)
    if any(one.rotation for one in batch.sets):
        tensors = (likely.mates, likely.stages[-1].log_mate, likely.logits, log_facing)
        all_mates, log_mate, logits, all_log_facing = (x.numpy(force=True) for x in tensors)
    for one, start in zip(batch.sets, batch.packing.offsets, strict=False):
        if one.rotation:
            sides = slice(4 * start, 4 * (start + len(one)))
            agreed = agree_on_turns(mates := all_mates[sides] - 4 * start, log_mate[sides])
            agreed -= agreed % one.possible_turns.step
            pinned = [turn - agreed[piece] for piece, (_, turn) in one.pins.items() if turn != ANY_TURN]
            choices = pinned or _fitting_the_frame(one, agreed, mates, log_mate[sides], logits[sides])
            turns[start : start + len(one)] = (agreed + most_upright(agreed, all_log_facing[sides], choices)) % 4
    return batch.packing.tensor(turns)


def _fitting_the_frame(given: ElementSet, turns: Ints, mates: Ints, log_mate: Floats, logits: Floats) -> range:
    """The turns of the whole that suit an oblong grid, if the largest rigid block fits it only one way."""
    if given.grid.rows != given.grid.cols and given.possible_turns.step == 1:
        found = extent(trimmed(rigid_blocks(len(given), Evidence(turns, mates, log_mate, logits))[0]))
        as_it_is, sideways = (np.less_equal(shape, given.grid).all() for shape in (found, found[::-1]))
        if as_it_is != sideways:
            return range(int(sideways), 4, 2)
    return given.possible_turns


def agree_on_turns(mates: Ints, log_mate: Floats) -> Ints:
    """Follows a maximum spanning forest of the seams. The result holds up to one turn of the whole."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only turned pieces need it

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
