"""Pictures of a puzzle being solved."""

import numpy as np
from PIL import Image

from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.io.charts import chart, rendered, slot_colours
from posdiff.puzzle.pieces import turned

_ANIMATION_SIDE = 640


def plot_cells(given: ElementSet, solution: Solution, cells: Floats, title: str) -> Image.Image:
    axes, (rows, cols) = chart((6, 6), title), given.grid
    axes.scatter(cells[:, 1], cells[:, 0], min(80, 20_000 / given.grid.cells), slot_colours(given, solution))
    axes.set(xlim=(-1, cols), ylim=(rows, -1), xlabel="column", ylabel="row", aspect="equal")
    return rendered(axes.figure)


def moving_pieces(given: ElementSet, solution: Solution, path: Floats) -> list[Image.Image]:
    pieces = turned(np.asarray(given.elements), solution.turns)
    scale = _ANIMATION_SIDE / max(np.array(given.grid) * pieces.shape[1:3])
    height, width = np.maximum(np.array(pieces.shape[1:3]) * scale, 1).astype(int)
    tiles = [Image.fromarray(piece).resize((width, height)) for piece in pieces]
    frames = []
    for cells in path:
        frames.append(Image.new("RGB", (width * (given.grid.cols + 1), height * (given.grid.rows + 1)), "white"))
        for tile, (row, col) in zip(tiles, cells + 0.5, strict=True):
            frames[-1].paste(tile, (round(col * width), round(row * height)))
    return frames
