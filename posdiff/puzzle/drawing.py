"""Pictures of a puzzle being solved."""

from itertools import pairwise

import numpy as np
from PIL import Image

from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.io.charts import chart, draw_paths, rendered, slot_colours
from posdiff.puzzle.pieces import turned

_ANIMATION_SIDE = 640
_BACKDROP = (28, 32, 40)
_FRAMES = 40  # at least: pieces glide between a sampler's few steps


def plot_cells(given: ElementSet, solution: Solution, path: Floats, title: str) -> Image.Image:
    axes, (rows, cols) = chart((6, 6), title), given.grid
    axes.set(xlim=(-1, cols), ylim=(rows, -1), xlabel="column", ylabel="row", aspect="equal")
    draw_paths(axes, path[..., ::-1], slot_colours(given, solution), min(80, 20_000 / given.grid.cells))
    return rendered(axes.figure)


def moving_pieces(given: ElementSet, solution: Solution, path: Floats) -> list[Image.Image]:
    """The first frame is the input, and the last is the solution. Pieces turn as they first move.

    A piece whose cell is NaN is off the board. It appears, or leaves, with no glide.
    """
    pieces = np.asarray(given.elements)
    scale = _ANIMATION_SIDE / max(np.array(given.grid) * pieces.shape[1:3])
    height, width = np.maximum(np.array(pieces.shape[1:3]) * scale, 1).astype(int)
    as_given, upright = (
        [Image.fromarray(piece).resize((width, height)) for piece in stack]
        for stack in (pieces, turned(pieces, solution.turns))
    )
    frames_per_step = -(-_FRAMES // (len(path) - 1))
    glides = [np.linspace(np.where(np.isnan(a), b, a), b, frames_per_step + 1)[1:] for a, b in pairwise(path)]
    frames: list[Image.Image] = []
    for cells in np.concatenate([path[:1], *glides]):
        frame = Image.new("RGB", (width * given.grid.cols, height * given.grid.rows), _BACKDROP)
        for tile, (row, col) in zip(upright if frames else as_given, cells, strict=True):
            if not np.isnan(row):
                frame.paste(tile, (round(col * width), round(row * height)))
        frames.append(frame)
    return frames
