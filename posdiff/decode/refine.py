"""Seam-guided refinement of one puzzle."""

import numpy as np

from posdiff.grid import Grid
from posdiff.sets import ElementSet, Floats, Ints
from posdiff_kernels import _C

LEAST_LOG_CHANCE = -11.0  # a seam this unlikely is as bad as one that is no candidate at all
NEUTRAL_LOG_CHANCE = -3.0  # with pieces missing, a seam less likely than this is worse than none


def refine(
    given: ElementSet, slots: Ints, turns: Ints, mates: Ints, log_mate: Floats, patience: int
) -> tuple[Ints, Ints]:
    pinned = np.isin(np.arange(len(given)), list(given.pins))
    toll = 0.0 if len(given) == given.grid.cells else NEUTRAL_LOG_CHANCE - LEAST_LOG_CHANCE
    gains = log_mate - LEAST_LOG_CHANCE
    return _C.refine(slots, turns, pinned, mates, gains, toll, *given.grid, given.rotation, patience)


def whole_turns(grid: Grid) -> range:
    """The turns of the whole picture after which it still fits its grid."""
    return range(0, 4, 1 if grid.rows == grid.cols else 2)


def turn_whole(slots: Ints, turns: Ints, grid: Grid, quarters: int) -> tuple[Ints, Ints]:
    source_of = np.rot90(np.arange(grid.cells).reshape(grid), quarters).ravel()
    return np.argsort(source_of)[slots], (turns + quarters) % 4
