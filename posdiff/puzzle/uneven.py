"""Tiles that differ a little in size, as cutters leave them when the grid does not divide the picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Ints
from posdiff.puzzle.pieces import Pixels

_MOST_PIXELS, _MOST_SHARE = 2, 0.25  # by which sides may differ: whichever is more
_NEARLY_SQUARE = 2  # px


def check_alike(tiles: Sequence[Pixels], names: Sequence[str]) -> None:
    for lengths in np.array([tile.shape[:2] for tile in tiles]).T:
        if np.ptp(lengths) > max(_MOST_PIXELS, _MOST_SHARE * lengths.min()):
            sizes = (f"{names[at]} is {Size(*tiles[at].shape[:2])} px" for at in (lengths.argmax(), lengths.argmin()))
            raise InputError(f"the pieces are not all of about one size: {' but '.join(sizes)}")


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


def assemble_uneven(tiles: Sequence[Pixels], slots: Ints, grid: Grid) -> Image.Image:
    """A row is as high as its highest tile. Any room that a smaller one leaves is transparent."""
    sizes, cells = np.array([tile.shape[:2] for tile in tiles]), np.stack(np.divmod(slots, grid.cols), 1)
    edges = []
    for axis, count in enumerate(grid):
        extents = np.full(count, sizes[:, axis].min())
        np.maximum.at(extents, cells[:, axis], sizes[:, axis])
        edges.append(np.r_[0, extents.cumsum()])
    board = Image.new("RGBA", (int(edges[1][-1]), int(edges[0][-1])))
    for tile, (row, col) in zip(tiles, cells, strict=True):
        board.paste(Image.fromarray(tile), (int(edges[1][col]), int(edges[0][row])))
    return board if board.getchannel("A").getextrema()[0] != 255 else board.convert("RGB")
