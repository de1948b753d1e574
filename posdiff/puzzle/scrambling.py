"""Makes a puzzle of a user's picture."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MAX_PIXELS, check_limit
from posdiff.core.sets import Example
from posdiff.io.console import log
from posdiff.io.rasters import Form, read_rasters
from posdiff.puzzle.pieces import Damage, centre_crop, check_grid, cut, make_puzzle


def scramble_picture(
    path: Path, grid: Grid | None, piece: Size | None, damage: Damage, seed: int | None
) -> tuple[Example, Form]:
    """With both a grid and a piece size the picture is resized; with one, only cropped to fit."""
    (whole,), form = read_rasters([path])
    whole = form.over_white(whole)  # or a clear cell would pass for a missing piece
    if grid and piece:
        check_limit(math.prod(piece.tiled(grid)), MAX_PIXELS, "pixels")
        whole, form = form.resized(whole, piece.tiled(grid)), replace(form, bilevel=False)
    known, size = grid or piece, Size(*whole.shape[:2])
    if known is None:
        raise InputError("give --grid ROWSxCOLS, --piece HEIGHTxWIDTH or both")
    other = max(size.height // known[0], 1), max(size.width // known[1], 1)
    grid, piece = grid or Grid(*other), piece or Size(*other)
    check_grid(grid)
    pixels, rng = centre_crop(whole, grid, piece), np.random.default_rng(seed)
    puzzle = make_puzzle(cut(pixels, grid), grid, damage, rng).shuffled(rng)
    if pixels.shape[:2] != size:
        log.warning(f"a {grid} grid does not divide {size} px; keeping the middle {Size(*pixels.shape[:2])}")
    return puzzle, form
