"""Whether a picture was whole before it was solved, by how its pixels continue across the cuts."""

from dataclasses import replace

import numpy as np

from posdiff.core.grid import Grid
from posdiff.core.sets import Floats, Ints, Solution
from posdiff.puzzle.capture.scrambled import SMEARED, Scrambled
from posdiff.puzzle.pieces import outer_lines, turned

_SHUFFLES = 32
_BEYOND_CHANCE = 3  # standard deviations
_LEAST_GAIN = 0.5  # the step that is left, once cuts that could be seen have been mended
_LEAST_GAIN_IF_SOUGHT = 0.75  # likewise; a window or a fence may pass for a board within a picture
_SMALL_SHARE, _LEAST_SURENESS = 0.3, 0.7  # such a board is small, and its solution in doubt


def _step(borders: list[Floats], order: Ints, grid: Grid) -> float:
    """The sum of the differences across all cuts, with these pieces in the cells."""
    right, left, bottom, top = (border[order].reshape(*grid, -1) for border in borders)
    return float(np.abs(right[:, :-1] - left[:, 1:]).sum() + np.abs(bottom[:-1] - top[1:]).sum())


def was_whole(puzzle: Scrambled, solution: Solution, cuts_were_found: bool) -> bool:
    """Whether the solution would scramble a picture that is no puzzle.

    JPEG's blocks pass for cuts. But they are far more alike than shuffled pieces are, and no move mends them.
    """
    (grid, *others), slots, cells, turns = solution.grids, solution.slots, puzzle.cells, solution.turns
    was_sought = cuts_were_found and bool(puzzle.surroundings or puzzle.size or puzzle.is_photograph)
    if others or grid != puzzle.grid or len(slots) + (puzzle.empty is not None) < grid.cells:
        return False
    if (slots == cells).all() and not turns.any():
        return was_sought  # or it would come back cropped or resampled
    if was_sought and puzzle.share < _SMALL_SHARE and solution.confidence.mean() < _LEAST_SURENESS:
        return True
    if puzzle.deblocked is not None:  # colour has bled across the cuts, so even scrambled pieces seem to continue
        puzzle = replace(puzzle, inset=SMEARED)
    pieces = np.stack(puzzle.rgb)
    if puzzle.empty is not None:
        pieces, turns = np.stack(replace(puzzle, tiles=[*puzzle.tiles, puzzle.empty]).rgb), np.r_[turns, 0]
        slots, cells = (np.r_[one, np.setdiff1d(range(grid.cells), one)] for one in (slots, cells))
    borders = outer_lines(pieces)
    given, solved = (
        _step(borders, cells.argsort(), grid),
        _step(outer_lines(turned(pieces, turns)), slots.argsort(), grid),
    )
    rng = np.random.default_rng(0)
    shuffled = [_step(borders, rng.permutation(grid.cells), grid) for _ in range(_SHUFFLES)]
    if given < np.mean(shuffled) - _BEYOND_CHANCE * np.std(shuffled):
        return solved > given * (_LEAST_GAIN if cuts_were_found else 1)
    return cuts_were_found and solved > given * (_LEAST_GAIN_IF_SOUGHT if was_sought else 1)
