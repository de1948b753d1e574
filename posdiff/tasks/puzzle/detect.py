"""Finds the grid of a scrambled picture: at every cut between pieces, the colours jump."""

import numpy as np

from posdiff.errors import InputError
from posdiff.grid import Grid
from posdiff.limits import MIN_PIECE_SIDE
from posdiff.sets import Floats
from posdiff.tasks.puzzle.pieces import Pixels

_LINES_READ = 1024
_LEAST_JUMP = 1.6  # times the change beside the cut
_SHARE_OF_CUTS = 0.85


def detect_grid(pixels: Pixels) -> Grid:
    grid = Grid(_pieces_along(pixels), _pieces_along(pixels.swapaxes(0, 1)))
    if grid.cells == 1:
        raise InputError("cannot see where the pieces meet; give --grid ROWSxCOLS or --piece HEIGHTxWIDTH")
    return grid


def _pieces_along(pixels: Pixels) -> int:
    """The most pieces down the first axis such that nearly all their cuts show."""
    length = len(pixels)
    if length < 2 * MIN_PIECE_SIDE:
        return 1
    sampled = pixels[:, :: -(-pixels.shape[1] // _LINES_READ)].astype(np.int16)
    change = np.abs(np.diff(sampled, axis=0)).mean((1, 2)) + 1e-3
    beside = (np.roll(change, 2) + np.roll(change, -2)) / 2  # two lines away, as resampling smears a cut
    jumps: Floats = change / beside
    for count in range(length // MIN_PIECE_SIDE, 1, -1):
        if length % count == 0:
            at_cuts = np.arange(1, count) * (length // count) - 1
            # JPEG's blocks show too, but far more faintly than the cuts among them.
            clear = (jumps[at_cuts] > _LEAST_JUMP) & (change[at_cuts] > 0.45 * np.quantile(change[at_cuts], 0.9))
            if clear.mean() >= _SHARE_OF_CUTS:
                return count
    return 1
