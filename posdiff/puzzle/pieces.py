"""Cutting a picture into pieces, damaging them, and laying them out again."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MAX_GRID_SIDE, MAX_PIECES, MAX_PIXELS, MIN_FOUND_SIDE, MIN_PIECE_SIDE, check_limit
from posdiff.core.sets import ElementSet, Example, Floats, Ints, Solution

Pixels = NDArray[np.uint8]


class Damage(NamedTuple):
    erosion: int = 0  # px cut from every side
    missing: float = 0.0  # share of the pieces
    rotation: bool = False


def check_grid(grid: Grid) -> None:
    check_limit(grid.cells, MAX_PIECES, "cells")
    check_limit(max(grid), MAX_GRID_SIDE, "rows or columns")


def check_pieces(count: int, piece: Size, grid: Grid) -> None:
    check_grid(grid)
    if count > grid.cells:
        raise InputError(f"{count} pieces do not fit the {grid.cells} cells of a {grid} grid")
    is_strip = min(piece) > 0 and grid[piece.index(max(piece))] == 1 < grid.cells
    if (max(piece) if is_strip else min(piece)) < MIN_PIECE_SIDE:
        raise InputError(f"pieces of {piece} px are too small; but for strips, the least is {MIN_PIECE_SIDE} px a side")
    check_limit(math.prod(piece.tiled(grid)), MAX_PIXELS, "pixels")


def cut(pixels: Pixels, grid: Grid) -> Pixels:
    """[cells, height, width, channels], row by row."""
    height, width = pixels.shape[:2]
    if height % grid.rows or width % grid.cols:
        raise InputError(
            f"a {grid} grid (rows x columns) does not divide an image {height} px high and {width} px wide"
        )
    blocks = pixels.reshape(grid.rows, height // grid.rows, grid.cols, width // grid.cols, -1).swapaxes(1, 2)
    return blocks.reshape(grid.cells, *blocks.shape[2:])


def centre_crop(pixels: Pixels, grid: Grid, piece: Size) -> Pixels:
    height, width = piece.tiled(grid)
    top, left = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2
    if top < 0 or left < 0:
        raise InputError(
            f"{grid} pieces of {piece} px need {height}x{width} px, not {pixels.shape[0]}x{pixels.shape[1]}"
        )
    return pixels[top : top + height, left : left + width]


def eroded(piece: Size, erosion: int) -> Size:
    return Size(*(max(side - 2 * erosion, 0) for side in piece))


def widened(pieces: Pixels, least: int) -> Pixels:
    """Thin strips, with their lines repeated until there are enough to read. Doubling looks like an enlargement."""
    for axis in (1, 2):
        if pieces.shape[axis] < least:
            pieces = pieces.repeat(max(3, -(-least // pieces.shape[axis])), axis)
    return pieces


def outer_lines(pieces: Pixels) -> list[Floats]:
    """Right, left, bottom and top."""
    return [line.astype(np.float32) for line in (pieces[:, :, -1], pieces[:, :, 0], pieces[:, -1], pieces[:, 0])]


def turned(pieces: Pixels, turns: Ints) -> Pixels:
    if not turns.any():
        return pieces
    return np.stack([np.rot90(piece, quarters) for piece, quarters in zip(pieces, turns, strict=True)])


def make_puzzle(pieces: Pixels, grid: Grid, damage: Damage, rng: np.random.Generator) -> Example:
    """From whole pieces in true order."""
    height, width = piece = eroded(Size(*pieces.shape[1:3]), damage.erosion)
    check_pieces(len(pieces), piece, grid)
    kept = max(1, grid.cells - round(damage.missing * grid.cells))
    slots = np.sort(rng.choice(grid.cells, kept, replace=False))
    choices = (4 if height == width else 2) if damage.rotation else 1
    turns = rng.integers(choices, size=kept) * (4 // choices)
    pieces = pieces[slots, damage.erosion : damage.erosion + height, damage.erosion : damage.erosion + width]
    return Example(ElementSet(turned(pieces, -turns), grid, damage.rotation), Solution(slots, turns, np.ones(kept)))


def assemble(pieces: Pixels, slots: Ints, grid: Grid) -> Image.Image:
    """Cells without a piece are transparent."""
    count, height, width, channels = pieces.shape
    board = np.zeros((grid.cells, height, width, channels if count == grid.cells else 4), np.uint8)
    board[slots] = 255
    board[slots, :, :, :channels] = pieces
    return Image.fromarray(
        board.reshape(*grid, height, width, -1).swapaxes(1, 2).reshape(grid.rows * height, grid.cols * width, -1)
    )


def whole_turns(grid: Grid) -> range:
    """The turns of the whole picture after which it still fits its grid, if its pieces are square."""
    return range(0, 4, 1 if grid.rows == grid.cols else 2)


def turn_whole(slots: Ints, turns: Ints, grid: Grid, quarters: int) -> tuple[Ints, Ints]:
    source_of = np.rot90(np.arange(grid.cells).reshape(grid), quarters).ravel()
    return np.argsort(source_of)[slots], (turns + quarters) % 4


def with_whole_turned(solution: Solution, quarters: int) -> Solution:
    (grid,) = solution.grids
    slots, turns = turn_whole(solution.slots, solution.turns, grid, quarters)
    if quarters % 2 and grid.rows != grid.cols:
        solution = replace(solution, grids=[Grid(grid.cols, grid.rows)], path=None)
    return replace(solution, slots=slots, turns=turns)


def whole_views(slots: Ints, turns: Ints, grid: Grid, rotation: bool) -> list[tuple[Ints, Ints]]:
    """The placements that count as this one: with rotation, each turn of the whole that fits the grid."""
    return [turn_whole(slots, turns, grid, extra) for extra in (whole_turns(grid) if rotation else [0])]


def plausible_grids(count: int, piece: Size) -> list[Grid]:
    """The full grids that give a picture at most three times as long as it is wide."""
    full = [Grid(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    if min(piece) < MIN_FOUND_SIDE <= max(piece):
        return [full[0] if piece.height > piece.width else full[-1]]
    return [grid for grid in full if 1 / 3 <= grid.rows * piece.height / (grid.cols * piece.width) <= 3]
