"""The intact picture round a scrambled region, as a ring of pinned pieces."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Ints, Solution
from posdiff.io.rasters import Values
from posdiff.puzzle.capture.scrambled import Place, Scrambled
from posdiff.puzzle.pieces import Pixels, cut

_LEAST_MARGIN = 2  # px
_LEAST_DETAIL = 1.0  # levels between one pixel and the next along the board's border; a window's panel has none
_CONTINUES = 0.6  # the step across the border that is left, of that before solving


class Ring(NamedTuple):
    pieces: list[Pixels]
    slots: Ints  # theirs, on the larger grid
    grid: Grid
    inner: Ints  # [cells of the larger grid]: the board's own slot

    def pins(self, first: int) -> dict[int, tuple[int, int]]:
        return {first + number: (int(slot), 0) for number, slot in enumerate(self.slots)}

    def within(self, solution: Solution, puzzle: Scrambled) -> Solution:
        kept = solution.reordered(np.arange(len(puzzle.tiles)))
        corner = np.divmod(np.flatnonzero(self.inner == 0)[0], self.grid.cols)
        path = None if kept.path is None else kept.path - corner
        return replace(kept, slots=self.inner[kept.slots], grids=[puzzle.grid], path=path)  # type: ignore[list-item]


def _beside(place: Place, picture: Values) -> list[tuple[Values, Values]]:
    """For each side that has surroundings, a line just outside the board and the one inside."""
    (_, top, left, size), found = place, []
    for lines, first, count, along in (
        (picture, top, size.height, slice(left, left + size.width)),
        (picture.swapaxes(0, 1), left, size.width, slice(top, top + size.height)),
    ):
        found += [(lines[first - 2, along], lines[first, along])] if first >= _LEAST_MARGIN else []
        end = first + count
        found += [(lines[end + 1, along], lines[end - 1, along])] if end + _LEAST_MARGIN <= len(lines) else []
    return found


def ring_of(puzzle: Scrambled) -> Ring | None:
    if puzzle.surroundings is None or puzzle.grid is None:
        return None
    (picture, top, left, size), form, grid = puzzle.surroundings, puzzle.form, puzzle.grid
    outside = [line for line, _ in _beside(puzzle.surroundings, form.views([picture])[0].astype(np.float32))]
    if not outside or np.abs(np.diff(np.concatenate(outside), axis=0)).mean() < _LEAST_DETAIL:
        return None
    margins = np.array([(top, len(picture) - top - size.height), (left, picture.shape[1] - left - size.width)])
    lines, pitch = (margins >= _LEAST_MARGIN).astype(int), np.round(np.divide(size, grid)).astype(int)[:, None]
    reach = lines * pitch
    wide = np.pad(picture, [*reach, (0, 0)], "edge")[top:, left:][
        : size.height + reach[0].sum(), : size.width + reach[1].sum()
    ]
    larger = Grid(*(lines.sum(1) + grid).tolist())
    if puzzle.size:
        wide = form.resized(wide, Size(*puzzle.tiles[0].shape[:2]).tiled(larger))
    inner = np.pad(np.arange(grid.cells).reshape(grid), lines, constant_values=-1).ravel()
    slots = np.flatnonzero(inner < 0)
    return Ring(replace(puzzle, tiles=list(cut(wide, larger)[slots])).rgb, slots, larger, inner)


def continues(puzzle: Scrambled, solution: Solution) -> bool:
    """Whether the solved board carries the picture round it on."""
    place = puzzle.surroundings
    assert place
    before, after = (
        sum(np.abs(np.subtract(*pair, dtype=np.float32)[:, :3]).sum() for pair in _beside(place, view))
        for view in puzzle.form.views([place.picture, replace(puzzle, place=place).solved(solution)])
    )
    return bool(after <= _CONTINUES * before)
