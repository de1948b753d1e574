"""The puzzle task."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import Field, model_validator

from posdiff.data.images import IMAGE_ENDINGS, read_image
from posdiff.data.shards import Record
from posdiff.errors import InputError
from posdiff.grid import Grid
from posdiff.metrics.puzzle import puzzle_scores
from posdiff.metrics.summary import Scores
from posdiff.section import GridField, Grids
from posdiff.sets import ElementSet, Example, Solution
from posdiff.tasks.base import Task
from posdiff.tasks.puzzle.augment import Augment
from posdiff.tasks.puzzle.pieces import Damage, assemble, centre_crop, check_pieces, cut, make_puzzle, turned


def _picture(record: Record) -> Image.Image:
    field = next((name for name in record if name.rpartition(".")[2] in IMAGE_ENDINGS), None)
    if field is None:
        raise InputError("it has no image")
    return read_image(record[field], f"in its field '{field}'")


class PuzzleTask(Task):
    kind: Literal["puzzle"] = "puzzle"
    grids: Grids = Field((Grid(6, 6), Grid(8, 8), Grid(10, 10), Grid(12, 12)), min_length=1)
    piece: GridField = Grid(32, 32)  # height x width in px, before erosion
    resize: bool = True  # otherwise evaluation cuts the middle of each picture as it is
    erosion: int = Field(0, ge=0)
    missing: float = Field(0.0, ge=0, lt=1)
    rotation: bool = False
    augment: Augment = Augment()

    dims = 2
    element = "piece"
    headline = "direct"

    @model_validator(mode="after")
    def _can_be_cut(self) -> Self:
        height, width = (side - 2 * self.erosion for side in self.piece)
        for grid in self.grids:
            check_pieces(1, height, width, grid, self.rotation)
            for piece in self.augment.pieces:
                check_pieces(1, *piece, grid, rotation=False)
        return self

    @property
    def damage(self) -> Damage:
        return Damage(self.erosion, self.missing, self.rotation)

    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        grid, piece, damage = self.augment.shape(
            self.grids[rng.integers(len(self.grids))], self.piece, self.damage, rng
        )
        return make_puzzle(self.augment.pieces_of(_picture(record), grid, piece, rng), grid, damage, rng)

    def cases(self, record: Record, rng: np.random.Generator) -> Iterator[tuple[str, Example]]:
        image = _picture(record)
        for grid in dict.fromkeys(self.grids):
            size = (grid.cols * self.piece.cols, grid.rows * self.piece.rows)
            pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC) if self.resize else image)
            yield str(grid), make_puzzle(cut(centre_crop(pixels, grid, self.piece), grid), grid, self.damage, rng)

    def score(self, solution: Solution, example: Example) -> Scores:
        return puzzle_scores(solution, example.answer, example.given.grid, example.given.rotation)

    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        try:
            pieces = np.array(elements)
        except ValueError as error:
            raise InputError("the pieces are not all of one size") from error
        if pieces.ndim != 4 or pieces.shape[3] != 3 or pieces.dtype != np.uint8 or len(pieces) == 0:
            raise InputError(
                f"this model solves puzzles: expected a uint8 array [pieces, height, width, 3], "
                f"not {pieces.dtype} {list(pieces.shape)}"
            )
        if grid is None:
            raise InputError("a puzzle needs grid=(rows, cols)")
        check_pieces(len(pieces), pieces.shape[1], pieces.shape[2], grid, rotation)
        return ElementSet(pieces, grid, rotation)

    def show(self, given: ElementSet, solution: Solution) -> Image.Image:
        return assemble(turned(np.asarray(given.elements), solution.turns), solution.slots, given.grid)
