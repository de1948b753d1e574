"""The puzzle task."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import model_validator

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MAX_PIECES, MIN_PIECE_SIDE, check_limit
from posdiff.core.section import Grids, SizeField, setting
from posdiff.core.sets import ANY_TURN, ElementSet, Example, Floats, HeapPart, Pictures, Solution
from posdiff.core.task import Pins, Record, Scores, Task
from posdiff.io.images import opaque, record_image
from posdiff.puzzle.augment import Augment
from posdiff.puzzle.decoder import heaps
from posdiff.puzzle.drawing import moving_pieces, plot_cells
from posdiff.puzzle.metrics import pieces_in_place, puzzle_scores
from posdiff.puzzle.pieces import (
    Damage,
    Pixels,
    assemble,
    centre_crop,
    check_pieces,
    cut,
    eroded,
    make_puzzle,
    plausible_grids,
    turned,
    whole_turns,
    with_whole_turned,
)
from posdiff.puzzle.pins import checked_against
from posdiff.puzzle.uneven import evened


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
    rotation: bool = setting(False, "Give each piece a random quarter turn, or half turn if it is oblong.")
    upright: bool = setting(
        False, "In `solve`, a pretrained network stands a picture of turned pieces upright. It downloads 88 MB."
    )
    augment: Augment = setting(Augment(), "Variety, in training only.")

    dims = 2
    element = "piece"
    headline = "direct"

    @model_validator(mode="after")
    def _can_be_cut(self) -> Self:
        for grid in self.grids:
            check_pieces(1, eroded(self.piece, self.erosion), grid)
            for piece in self.augment.pieces:
                check_pieces(1, piece, grid)
        for name, cuts in (("cuts", self.augment.cuts), ("page_cuts", self.augment.page_cuts)):
            for one in cuts:
                for grid in one.grids:
                    check_pieces(1, eroded(one.piece, one.erosion), grid)
            if sum(one.share for one in cuts) > 1 + 1e-9:
                raise ValueError(f"the shares of augment.{name} add up to more than 1")
        return self

    @property
    def damage(self) -> Damage:
        return Damage(self.erosion, self.missing, self.rotation)

    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        decode, usual = cache(partial(record_image, record)), self.grids[rng.integers(len(self.grids))]
        grid, piece, damage = self.augment.shape(self.augment.cuts_for(decode), usual, self.piece, self.damage, rng)
        return make_puzzle(self.augment.pieces_of(decode, grid, piece, rng), grid, damage, rng)

    def cases(self, record: Record, rng: np.random.Generator) -> Iterator[tuple[str, Example]]:
        image = record_image(record)
        for grid in dict.fromkeys(self.grids):
            size = self.piece.tiled(grid)[::-1]
            pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC) if self.resize else image)
            yield str(grid), make_puzzle(cut(centre_crop(pixels, grid, self.piece), grid), grid, self.damage, rng)

    def packer(self) -> Callable[..., Iterable[Any]]:
        from posdiff.io.pack.picture_tables import folder_or_table_items

        return folder_or_table_items

    def with_cases(self, cases: Sequence[str]) -> Self:
        return self.model_copy(update={"grids": tuple(map(Grid.parse, cases))})

    def score(self, solution: Solution, example: Example) -> Scores:
        return puzzle_scores(solution, example.answer, example.given.grid, example.given.rotation)

    def in_place(self, solution: Solution, example: Example) -> NDArray[np.bool_]:
        return pieces_in_place(solution, example)

    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        return self.possible_sets(elements, grid, rotation)[0]

    def possible_sets(self, elements: Any, grid: Grid | None, rotation: bool) -> list[ElementSet]:
        pieces = _checked_pieces(elements, rotation)
        piece = Size(*pieces.shape[1:3])
        if not (grids := [grid] if grid else plausible_grids(len(pieces), piece)):
            raise InputError(f"{len(pieces)} tiles fill no grid of a likely shape; give --grid ROWSxCOLS")
        for one in grids:
            check_pieces(len(pieces), piece, one)
        return [ElementSet(pieces, one, rotation) for one in grids]

    def heap(self, elements: Any, rotation: bool) -> ElementSet | None:
        pieces = _checked_pieces(elements, rotation)
        check_limit(len(pieces), MAX_PIECES, "pieces")
        side = math.isqrt(len(pieces) - 1) + 2  # the spare cells leave sides open, as several frames do
        return ElementSet(pieces, Grid(side, side), rotation) if min(pieces.shape[1:3]) >= MIN_PIECE_SIDE else None

    def sort_out(self, adjacency: Any, pictures: Pictures) -> list[HeapPart]:
        return heaps.sort_out(adjacency, pictures)

    def with_pins(self, given: ElementSet, pins: Pins) -> list[ElementSet]:
        """If no pin has a turn, one is tried in each: that settles which way the picture stands."""
        held = dict(_checked_pin(given, *pin) for pin in pins.items())
        if len({slot for slot, _ in held.values()}) < len(held):
            raise InputError("two pieces are pinned to one slot")
        if any(turns != ANY_TURN for _, turns in held.values()):
            return [replace(given, pins=held)]
        piece, (slot, _) = min(held.items(), key=lambda pin: pin[1])
        return [replace(given, pins=held | {piece: (slot, turns)}) for turns in given.possible_turns]

    def doubting_pins(self, given: ElementSet, pinned: Solution, solve: Callable[[ElementSet], Solution]) -> Solution:
        return checked_against(given, pinned, solve(replace(given, pins={})))

    def stood_upright(self, given: ElementSet, solution: Solution, has_free_grid: bool) -> Solution:
        if not (self.upright and given.rotation):
            return solution
        from posdiff.puzzle.upright import most_upright

        choices = [extra for extra in given.possible_turns if has_free_grid or extra in whole_turns(given.grid)]
        return with_whole_turned(solution, most_upright(np.array(opaque(self.show(given, solution))), choices))

    def show(self, given: ElementSet, solution: Solution) -> Image.Image:
        return assemble(turned(np.asarray(given.elements), solution.turns), solution.slots, given.grid)

    def plot(self, given: ElementSet, solution: Solution, path: Floats, title: str) -> Image.Image:
        return plot_cells(given, solution, path, title)

    def animate(self, given: ElementSet, solution: Solution, path: Floats, titles: list[str]) -> list[Image.Image]:
        return moving_pieces(given, solution, path)


def _checked_pieces(elements: Any, rotation: bool) -> Pixels:
    if isinstance(elements, list | tuple) and elements and all(np.shape(one)[2:] == (3,) for one in elements):
        elements = evened(list(map(np.asarray, elements)), rotation)
    try:
        pieces = np.array(elements)
    except ValueError as error:
        raise InputError("the pieces are not all of one size") from error
    if pieces.ndim != 4 or pieces.shape[3] != 3 or pieces.dtype != np.uint8 or len(pieces) == 0:
        raise InputError(
            f"this model solves puzzles: expected a uint8 array [pieces, height, width, 3], "
            f"not {pieces.dtype} {list(pieces.shape)}"
        )
    return pieces


def _checked_pin(given: ElementSet, key: Any, pin: Any) -> tuple[int, tuple[int, int]]:
    has_turns = isinstance(pin, tuple | list)
    try:
        piece, slot, turns = map(operator.index, (key, *pin) if has_turns else (key, pin, 0))
    except (TypeError, ValueError) as error:
        raise InputError(f"a pin is piece -> slot or piece -> (slot, turns), not {key!r} -> {pin!r}") from error
    if not 0 <= piece < len(given) or not 0 <= slot < given.grid.cells:
        raise InputError(
            f"cannot pin piece {piece} to slot {slot}: there are {len(given)} pieces and {given.grid.cells} slots"
        )
    if turns % 4 not in given.possible_turns:
        raise InputError(f"piece {piece} is pinned with a turn, which needs rotation, and square pieces if it is odd")
    return piece, (slot, turns % 4 if has_turns or not given.rotation else ANY_TURN)
