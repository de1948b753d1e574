"""A user's puzzle: one scrambled picture, or a folder of tiles."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MAX_PIECES, MAX_PIXELS, check_limit
from posdiff.core.sets import Example, Ints, Solution
from posdiff.io.console import log
from posdiff.io.images import find_images, opaque, open_parts, read_image
from posdiff.puzzle.cutting import Cuts, Hints, find_cuts, grid_of, piece_of
from posdiff.puzzle.pieces import Damage, Pixels, assemble, centre_crop, check_grid, cut, make_puzzle
from posdiff.puzzle.uneven import assemble_uneven, check_alike


class Scrambled(NamedTuple):
    tiles: list[Pixels]  # as stored, so with an alpha channel if the input has one
    names: list[str]  # a tile's file name, or the number of a piece's cell in the picture
    grid: Grid | None  # None if the input does not say
    cells: Ints  # where each piece lay in the picture; tiles count up
    remainder: Pixels | None = None  # a picture with strips that no piece covers, at its right and bottom

    @property
    def rgb(self) -> list[Pixels]:
        return [tile if tile.shape[2] == 3 else np.asarray(opaque(Image.fromarray(tile))) for tile in self.tiles]

    def solved(self, solution: Solution, picture: int = 0) -> Image.Image:
        members, grid = np.flatnonzero(solution.picture == picture), solution.grids[picture]
        tiles = [np.rot90(self.tiles[at], solution.turns[at]) for at in members]
        if len({tile.shape for tile in tiles}) > 1:
            return assemble_uneven(tiles, solution.slots[members], grid)
        image = assemble(np.stack(tiles), solution.slots[members], grid)
        if self.remainder is None or grid != self.grid or len(solution.grids) > 1:
            return image
        (whole := Image.fromarray(self.remainder).convert(image.mode)).paste(image)
        return whole


def read_puzzle(path: Path, hints: Hints) -> Scrambled:
    if hints.grid:
        check_grid(hints.grid)
    return _read_tiles(path, hints) if path.is_dir() else _read_picture(path, hints)


def _read_picture(path: Path, hints: Hints) -> Scrambled:
    pixels = np.asarray(open_parts([path])[0])
    down, across = cuts = find_cuts(pixels, hints)
    grid, piece, findings = grid_of(cuts), piece_of(cuts), _findings(cuts, Size(*pixels.shape[:2]))
    if findings or not (hints.grid or hints.piece):
        log.info("; ".join([f"found a {grid} grid of {piece} px pieces", *findings]))
    check_grid(grid)
    if (len(down.lines()), len(across.lines())) != pixels.shape[:2]:
        pixels = pixels[down.lines()][:, across.lines()]
    height, width = piece.tiled(grid)
    pieces = cut(pixels[:height, :width], grid)
    present = np.flatnonzero(pieces[..., 3].any((1, 2))) if pieces.shape[3] == 4 else np.arange(grid.cells)
    if len(present) == 0:
        raise InputError(f"{path} is wholly transparent, so every piece is missing")
    remainder = pixels if down.remainder or across.remainder else None
    return Scrambled(list(pieces[present]), [str(cell) for cell in present], grid, present, remainder)


def _findings(cuts: tuple[Cuts, Cuts], size: Size) -> list[str]:
    down, across = cuts
    margins = (
        down.lines()[0],
        size.width - 1 - across.lines()[-1],
        size.height - 1 - down.lines()[-1],
        across.lines()[0],
    )
    findings = {
        f"margins are left out (--crop {','.join(map(str, margins))})": any(margins),
        f"lines between the pieces are left out (--gap {max(down.gap, across.gap)})": down.gap or across.gap,
        f"a remainder of {Size(len(down.remainder), len(across.remainder))} px stays as it is": down.remainder
        or across.remainder,
    }
    return [finding for finding, holds in findings.items() if holds]


def _read_tiles(folder: Path, hints: Hints) -> Scrambled:
    paths, grid = find_images(folder), hints.grid
    check_limit(len(paths), MAX_PIECES, "tiles")
    if hints.gap or hints.crop:
        raise InputError("--gap and --crop are for one scrambled picture, not for a folder of tiles")
    if grid and len(paths) > grid.cells:
        raise InputError(f"{len(paths)} tiles do not fit the {grid.cells} cells of a {grid} grid")
    images, names = open_parts(paths), [path.relative_to(folder).as_posix() for path in paths]
    mode = "RGBA" if any(image.mode == "RGBA" for image in images) else "RGB"
    tiles = [np.asarray(image.convert(mode)) for image in images]
    check_alike(tiles, names)
    if hints.piece and all(tile.shape[:2] != hints.piece for tile in tiles):
        raise InputError(f"the pieces are {Size(*tiles[0].shape[:2])} px, not the {hints.piece} of --piece")
    return Scrambled(tiles, names, grid, np.arange(len(paths)))


def scramble_picture(path: Path, grid: Grid | None, piece: Size | None, damage: Damage, seed: int | None) -> Example:
    """With both a grid and a piece size the picture is resized; with one, only cropped to fit."""
    image = read_image(path)
    if grid and piece:
        check_limit(math.prod(piece.tiled(grid)), MAX_PIXELS, "pixels")
        image = image.resize(piece.tiled(grid)[::-1], Image.Resampling.BICUBIC)
    known = grid or piece
    if known is None:
        raise InputError("give --grid ROWSxCOLS, --piece HEIGHTxWIDTH or both")
    other = max(image.height // known[0], 1), max(image.width // known[1], 1)
    grid, piece = grid or Grid(*other), piece or Size(*other)
    check_grid(grid)
    pixels, rng = centre_crop(np.asarray(image), grid, piece), np.random.default_rng(seed)
    puzzle = make_puzzle(cut(pixels, grid), grid, damage, rng).shuffled(rng)
    if pixels.shape[:2] != (image.height, image.width):
        size = f"{image.height}x{image.width}"
        log.warning(f"a {grid} grid does not divide {size} px; keeping the middle {Size(*pixels.shape[:2])}")
    return puzzle
