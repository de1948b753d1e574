"""The puzzle task."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import model_validator

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.section import Grids, SizeField, setting
from posdiff.core.sets import ElementSet, Example, Floats, Solution
from posdiff.core.task import Pins, Record, Scores, Task
from posdiff.io.images import record_image
from posdiff.puzzle.augment import Augment
from posdiff.puzzle.detect import plausible_grids
from posdiff.puzzle.drawing import moving_pieces, plot_cells
from posdiff.puzzle.metrics import puzzle_scores
from posdiff.puzzle.pieces import Damage, assemble, centre_crop, check_pieces, cut, eroded, make_puzzle, turned


class PuzzleTask(Task):
    kind: Literal["puzzle"] = "puzzle"
    grids: Grids = setting(
        (Grid(6, 6), Grid(8, 8), Grid(10, 10), Grid(12, 12)),
        "Rows x columns. Training draws one for each picture; evaluation uses each.",
        min_length=1,
    )
    piece: SizeField = setting(Size(32, 32), "Height x width in px, before erosion.")
    resize: bool = setting(True, "Otherwise evaluation cuts the middle of each picture as it is.")
    erosion: int = setting(0, "Pixels cut from every side of a piece.", ge=0)
    missing: float = setting(0.0, "The share of the pieces that are left out.", ge=0, lt=1)
    rotation: bool = setting(False, "Give each piece a random quarter turn.")
    augment: Augment = setting(Augment(), "Variety, in training only.")

    dims = 2
    element = "piece"
    headline = "direct"

    @model_validator(mode="after")
    def _can_be_cut(self) -> Self:
        for grid in self.grids:
            check_pieces(1, eroded(self.piece, self.erosion), grid, self.rotation)
            for piece in self.augment.pieces:
                check_pieces(1, piece, grid, rotation=False)
        return self

    @property
    def damage(self) -> Damage:
        return Damage(self.erosion, self.missing, self.rotation)

    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        grid, piece, damage = self.augment.shape(
            self.grids[rng.integers(len(self.grids))], self.piece, self.damage, rng
        )
        return make_puzzle(self.augment.pieces_of(record_image(record), grid, piece, rng), grid, damage, rng)

    def cases(self, record: Record, rng: np.random.Generator) -> Iterator[tuple[str, Example]]:
        image = record_image(record)
        for grid in dict.fromkeys(self.grids):
            size = self.piece.tiled(grid)[::-1]
            pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC) if self.resize else image)
            yield str(grid), make_puzzle(cut(centre_crop(pixels, grid, self.piece), grid), grid, self.damage, rng)

    def with_cases(self, cases: Sequence[str]) -> Self:
        return self.model_copy(update={"grids": tuple(map(Grid.parse, cases))})

    def score(self, solution: Solution, example: Example) -> Scores:
        return puzzle_scores(solution, example.answer, example.given.grid, example.given.rotation)

    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        return self.possible_sets(elements, grid, rotation)[0]

    def possible_sets(self, elements: Any, grid: Grid | None, rotation: bool) -> list[ElementSet]:
        try:
            pieces = np.array(elements)
        except ValueError as error:
            raise InputError("the pieces are not all of one size") from error
        if pieces.ndim != 4 or pieces.shape[3] != 3 or pieces.dtype != np.uint8 or len(pieces) == 0:
            raise InputError(
                f"this model solves puzzles: expected a uint8 array [pieces, height, width, 3], "
                f"not {pieces.dtype} {list(pieces.shape)}"
            )
        piece = Size(*pieces.shape[1:3])
        grids = [grid] if grid else plausible_grids(len(pieces), piece)
        for one in grids:
            check_pieces(len(pieces), piece, one, rotation)
        return [ElementSet(pieces, one, rotation) for one in grids]

    def pinned(self, given: ElementSet, pins: Pins) -> ElementSet:
        checked_pins = {}
        for key, pin in pins.items():
            try:
                piece, slot, turns = map(
                    operator.index, (key, *pin) if isinstance(pin, tuple | list) else (key, pin, 0)
                )
            except (TypeError, ValueError) as error:
                raise InputError(f"a pin is piece -> slot or piece -> (slot, turns), not {key!r} -> {pin!r}") from error
            if not 0 <= piece < len(given) or not 0 <= slot < given.grid.cells:
                raise InputError(
                    f"cannot pin piece {piece} to slot {slot}: "
                    f"there are {len(given)} pieces and {given.grid.cells} slots"
                )
            if turns % 4 and not given.rotation:
                raise InputError(f"piece {piece} is pinned with a turn, which needs rotation")
            checked_pins[piece] = (slot, turns % 4)
        if len({slot for slot, _ in checked_pins.values()}) < len(checked_pins):
            raise InputError("two pieces are pinned to one slot")
        return replace(given, pins=checked_pins)

    def show(self, given: ElementSet, solution: Solution) -> Image.Image:
        return assemble(turned(np.asarray(given.elements), solution.turns), solution.slots, given.grid)

    def plot(self, given: ElementSet, solution: Solution, path: Floats, title: str) -> Image.Image:
        return plot_cells(given, solution, path, title)

    def animate(self, given: ElementSet, solution: Solution, path: Floats, titles: list[str]) -> list[Image.Image]:
        return moving_pieces(given, solution, path)
