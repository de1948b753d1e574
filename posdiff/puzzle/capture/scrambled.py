"""A user's puzzle as pieces, with what it takes to put a solution back into the form that it came in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Ints, Solution
from posdiff.io.rasters import Form, Values
from posdiff.puzzle.pieces import Pixels
from posdiff.puzzle.uneven import assemble_uneven


class Place(NamedTuple):
    """Of a board in a larger picture."""

    picture: Values
    top: int
    left: int
    size: Size


SMEARED = 2  # px, by JPEG's colour planes


@dataclass(frozen=True)
class Scrambled:
    tiles: list[Values]  # as stored, unless the cuts lay between pixels
    form: Form
    names: list[str]  # a tile's file name, or the number of a piece's cell in the picture
    grid: Grid | None  # None if the input does not say
    cells: Ints  # where each piece lay in the picture; tiles count up
    findings: list[str] = field(default_factory=list)  # in words
    inset: int = 0  # px of each border that are mixed with the next piece's
    size: Size | None = None  # of the board, if it was resampled to whole pieces
    place: Place | None = None  # if the rest of the picture stays
    surroundings: Place | None = None  # if the rest may be the same picture, intact
    empty: Values | None = None  # what the empty cell of a sliding puzzle shows
    deblocked: list[Pixels] | None = None  # the tiles of a JPEG, with less of what their neighbours left on them
    share: float = 1.0  # of the picture, that the board covers
    is_photograph: bool = False
    are_shreds: bool = False

    def inner(self, tile: Values) -> Values:
        return tile[self.inset : len(tile) - self.inset, self.inset : tile.shape[1] - self.inset]

    @cached_property
    def rgb(self) -> list[Pixels]:
        """What the solver gets."""
        return self.form.views([self.form.over_white(self.inner(tile)) for tile in self.tiles])

    def solved(self, solution: Solution, picture: int = 0) -> Values:
        members, grid = np.flatnonzero(solution.picture == picture), solution.grids[picture]
        tiles, slots = [np.rot90(self.tiles[at], solution.turns[at]) for at in members], solution.slots[members]
        if self.size or self.is_photograph:
            tiles = [np.pad(self.inner(tile), [(self.inset,) * 2] * 2 + [(0, 0)], "edge") for tile in tiles]
        is_as_it_came = solution.grids == [self.grid]
        if self.empty is not None and is_as_it_came:
            tiles, slots = [*tiles, self.empty], np.r_[slots, np.setdiff1d(range(grid.cells), slots)[:1]]
        board = assemble_uneven(tiles, slots, grid, self.form)
        if self.size and is_as_it_came:
            board = self.form.resized(board, self.size)
        if self.place is None or not is_as_it_came:
            return board
        around, top, left, _ = self.place
        whole = (self.form.with_alpha(around) if self.form.has_alpha(board) else around).copy()
        whole[top : top + len(board), left : left + board.shape[1]] = board
        return whole
