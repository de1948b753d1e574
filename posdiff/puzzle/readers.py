"""A user's puzzle: one scrambled picture, or a folder of tiles."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.limits import MAX_PIECES, MAX_PIXELS, check_limit
from posdiff.core.sets import Example, Ints
from posdiff.io.console import log
from posdiff.io.images import find_images, opaque, open_image, read_image
from posdiff.puzzle.detect import detect_grid, plausible_grids
from posdiff.puzzle.pieces import Damage, Pixels, centre_crop, check_grid, cut, make_puzzle


class Scrambled(NamedTuple):
    pieces: Pixels  # as stored, so with an alpha channel if the input has one
    names: list[str]  # a tile's file name, or the number of a piece's cell in the picture
    grids: list[Grid]  # several if the input does not say which
    cells: Ints  # where each piece lay in the picture; tiles count up

    @property
    def grid(self) -> Grid | None:
        return self.grids[0] if len(self.grids) == 1 else None

    @property
    def rgb(self) -> Pixels:
        if self.pieces.shape[3] == 3:
            return self.pieces
        return np.stack([np.asarray(opaque(Image.fromarray(piece))) for piece in self.pieces])


def read_puzzle(path: Path, grid: Grid | None, piece: Size | None) -> Scrambled:
    if grid:
        check_grid(grid)
    scrambled = _read_tiles(path, grid) if path.is_dir() else _read_picture(path, grid, piece)
    if piece and piece != scrambled.pieces.shape[1:3]:
        raise InputError(f"the pieces are {Size(*scrambled.pieces.shape[1:3])} px, not the {piece} of --piece")
    return scrambled


def _read_picture(path: Path, grid: Grid | None, piece: Size | None) -> Scrambled:
    pixels = np.asarray(open_image(path))
    height, width = pixels.shape[:2]
    if grid is None and piece:
        if height % piece.height or width % piece.width:
            raise InputError(f"pieces of {piece} px do not divide an image {height} px high and {width} px wide")
        grid = Grid(height // piece.height, width // piece.width)
    elif grid is None:
        grid = detect_grid(pixels)
        log.info(f"found a {grid} grid of {height // grid.rows}x{width // grid.cols} px pieces")
    check_grid(grid)
    pieces = cut(pixels, grid)
    present = np.flatnonzero(pieces[..., 3].any((1, 2))) if pieces.shape[3] == 4 else np.arange(grid.cells)
    if len(present) == 0:
        raise InputError(f"{path} is wholly transparent, so every piece is missing")
    return Scrambled(pieces[present], [str(cell) for cell in present], [grid], present)


def _read_tiles(folder: Path, grid: Grid | None) -> Scrambled:
    paths = find_images(folder)
    check_limit(len(paths), MAX_PIECES, "tiles")
    if grid and len(paths) > grid.cells:
        raise InputError(f"{len(paths)} tiles do not fit the {grid.cells} cells of a {grid} grid")
    tiles: list[Image.Image] = []
    for path in paths:
        tiles.append(open_image(path))
        check_limit(len(paths) * math.prod(tiles[0].size), MAX_PIXELS, "pixels")
        if tiles[-1].size != tiles[0].size:
            sizes = [
                f"{name} is {tile.height}x{tile.width} px" for name, tile in ((paths[0], tiles[0]), (path, tiles[-1]))
            ]
            raise InputError(f"the tiles are not all of one size: {' but '.join(sizes)}")
    mode = "RGBA" if any(tile.mode == "RGBA" for tile in tiles) else "RGB"
    pieces = np.stack([np.asarray(tile.convert(mode)) for tile in tiles])
    grids = [grid] if grid else plausible_grids(len(pieces), Size(*pieces.shape[1:3]))
    return Scrambled(pieces, [path.relative_to(folder).as_posix() for path in paths], grids, np.arange(len(paths)))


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
