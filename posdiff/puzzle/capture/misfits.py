"""A few turned or mirrored pieces land in their cells all the same, as no others are left. Their borders show them:

jump[pose] = mean |the piece's border in that pose - the borders of its neighbours on the solved board|
"""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.grid import Grid
from posdiff.core.sets import Ints
from posdiff.puzzle.pieces import Pixels, outer_lines

_CLEAR_RATIO, _LEAST_GAIN = 2.0, 3.0  # of the jump as a piece lies over that in its best pose; the gain is in levels
_MOST_SHARE = 1 / 3  # more are a sign of shaded edges that all tiles have


def misfits(pieces: Pixels, slots: Ints, grid: Grid) -> NDArray[np.bool_]:
    """The pieces that would fit their cells far better turned or flipped."""
    rows, cols = np.divmod(slots, grid.cols)
    board = np.full((grid.rows + 2, grid.cols + 2), -1)
    board[rows + 1, cols + 1] = np.arange(len(slots))
    neighbours = [board[rows + 1 + down, cols + 1 + across] for down, across in ((0, 1), (0, -1), (1, 0), (-1, 0))]
    right, left, bottom, top = outer_lines(pieces)
    facing = [borders[mates] for borders, mates in zip((left, right, top, bottom), neighbours, strict=True)]
    present = np.array(neighbours) >= 0

    def jump(posed: Pixels) -> NDArray[np.float64]:
        by_side = [np.abs(ours - theirs).mean((1, 2)) for ours, theirs in zip(outer_lines(posed), facing, strict=True)]
        return (by_side * present).sum(0) / present.sum(0).clip(min=1)

    poses = [np.rot90(side, turns, (1, 2)) for side in (pieces, pieces[:, :, ::-1]) for turns in range(4)]
    jumps = np.array([jump(posed) for posed in poses if posed.shape == pieces.shape])
    found: NDArray[np.bool_] = jumps[0] > _CLEAR_RATIO * jumps.min(0) + _LEAST_GAIN
    return found & (found.mean() <= _MOST_SHARE)
