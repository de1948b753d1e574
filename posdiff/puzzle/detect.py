"""A puzzle's grid, when it is not given. In a scrambled picture, the colours jump at every cut between pieces."""

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MIN_PIECE_SIDE
from posdiff.core.sets import Floats
from posdiff.puzzle.pieces import Pixels

_LINES_READ = 1024
_LEAST_JUMP = 0.35  # log of how many times the change beside it a cut must show
_SHARE_OF_CUTS = 0.75
_STANDING_OUT = 1.7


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
    visible = sampled[..., 3] > 0 if sampled.shape[2] == 4 else np.ones(sampled.shape[:2], bool)
    counted = visible[1:] & visible[:-1]
    # Logarithms, so that a cut through smooth sky counts as much as one through texture.
    steps = np.log(1 + np.abs(np.diff(sampled[..., :3], axis=0)).mean(2))
    beside = (np.roll(steps, 2, 0) + np.roll(steps, -2, 0)) / 2  # two lines away, as compression smears a cut
    jumps: Floats = ((steps - beside) * counted).sum(1) / counted.sum(1).clip(min=1)
    jumps[~counted.any(1)] = np.nan
    for count in range(length // MIN_PIECE_SIDE, 1, -1):
        if length % count == 0 and _all_cuts(jumps[length // count - 1 :: length // count]):
            return count
    return 1


def _all_cuts(jumps: Floats) -> bool:
    places, count = np.flatnonzero(~np.isnan(jumps)) + 1, len(jumps) + 1
    jumps = jumps[places - 1]
    if len(jumps) == 0 or (jumps > _LEAST_JUMP).mean() < _SHARE_OF_CUTS:
        return False
    # JPEG's blocks show too, but then every so-manyth line stands out from the others.
    coarser = (places % every == 0 for every in range(2, count // 2 + 1) if count % every == 0)
    return not any(
        some.any() and not some.all() and np.median(jumps[some]) > _STANDING_OUT * np.median(jumps[~some])
        for some in coarser
    )


def plausible_grids(count: int, piece: Size) -> list[Grid]:
    """The full grids that give a picture at most three times as long as it is wide."""
    full = [Grid(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    grids = [grid for grid in full if 1 / 3 <= grid.rows * piece.height / (grid.cols * piece.width) <= 3]
    if not grids:
        raise InputError(f"{count} tiles fill no grid of a likely shape; if some are missing, give --grid ROWSxCOLS")
    return grids
