"""Tiles that differ a little in size, as cutters leave them when the grid does not divide the picture."""

from collections.abc import Sequence

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Ints
from posdiff.io.rasters import Form, Values
from posdiff.puzzle.pieces import Pixels

_MOST_PIXELS, _MOST_SHARE = 2, 0.25  # by which sides may differ: whichever is more
_NEARLY_SQUARE = 2  # px


def check_alike(tiles: Sequence[Pixels], names: Sequence[str]) -> None:
    for lengths in np.array([tile.shape[:2] for tile in tiles]).T:
        if np.ptp(lengths) > max(_MOST_PIXELS, _MOST_SHARE * lengths.min()):
            sizes = (f"{names[at]} is {Size(*tiles[at].shape[:2])} px" for at in (lengths.argmax(), lengths.argmin()))
            raise InputError(f"the pieces are not all of about one size: {' but '.join(sizes)}")


def lying_across(tiles: Sequence[Values]) -> Ints:
    """1 for each oblong tile that lies the other way than most do."""
    sizes = np.array([tile.shape[:2] for tile in tiles])
    if np.ptp(sizes) <= max(_MOST_PIXELS, _MOST_SHARE * sizes.min()) and np.ptp(np.sort(sizes), axis=0).any():
        return np.zeros(len(tiles), np.int64)  # they are nearly square, and uneven
    lean = np.sign(sizes[:, 0] - sizes[:, 1]) * (np.ptp(sizes, axis=1) > _NEARLY_SQUARE)
    return (lean == (-1 if lean.sum() >= 0 else 1)).astype(np.int64)


def evened(tiles: Sequence[Pixels], rotation: bool = False) -> Pixels:
    """Each loses lines from its middle. True neighbours are equally long where they meet, so they still fit."""
    sizes = np.array([tile.shape[:2] for tile in tiles])
    if not np.ptp(sizes, axis=0).any():
        return np.stack(tiles)
    check_alike(tiles, [f"piece {number}" for number in range(len(tiles))])
    height, width = sizes.min(0)
    if rotation and abs(height - width) <= _NEARLY_SQUARE:
        height = width = sizes.min()

    def kept(length: int, wanted: int) -> Ints:
        return np.r_[: wanted // 2, length - (wanted - wanted // 2) : length]

    return np.stack([tile[kept(len(tile), height)][:, kept(tile.shape[1], width)] for tile in tiles])


def assemble_uneven(tiles: Sequence[Values], slots: Ints, grid: Grid, form: Form) -> Values:
    """A row is as high as its highest tile. Any room that is left is transparent."""
    sizes, cells = np.array([tile.shape[:2] for tile in tiles]), np.stack(np.divmod(slots, grid.cols), 1)
    edges = []
    for axis, count in enumerate(grid):
        extents = np.full(count, sizes[:, axis].min())
        np.maximum.at(extents, cells[:, axis], sizes[:, axis])
        edges.append(np.r_[0, extents.cumsum()])
    if sizes.prod(1).sum() < edges[0][-1] * edges[1][-1]:
        tiles = list(map(form.with_alpha, tiles))
    board = np.zeros((edges[0][-1], edges[1][-1], tiles[0].shape[2]), tiles[0].dtype)
    for tile, (row, col) in zip(tiles, cells, strict=True):
        board[edges[0][row] :, edges[1][col] :][: len(tile), : tile.shape[1]] = tile
    return board
