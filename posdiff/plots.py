"""Pictures of a solve."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from posdiff.data.images import opaque
from posdiff.errors import InputError
from posdiff.files import staged
from posdiff.sets import ElementSet, Floats, Solution
from posdiff.tasks.base import Task
from posdiff.tasks.puzzle.pieces import turned

_GAP = 16
_ANIMATION_SIDE = 640
_FRAMES = 30
_LABEL_CHARACTERS = 70


def before_and_after(task: Task, given: ElementSet, solution: Solution) -> Image.Image | list[str]:
    after = task.show(given, solution)
    if not isinstance(after, Image.Image):
        return after
    before = task.show(given, Solution.upright(np.arange(len(given))))
    assert isinstance(before, Image.Image)
    pair = Image.new("RGB", (before.width + _GAP + after.width, max(before.height, after.height)), "white")
    pair.paste(opaque(before))
    pair.paste(opaque(after), (before.width + _GAP, 0))
    return pair


def _path_of(solution: Solution) -> Floats:
    if solution.path is None:
        raise InputError("this method predicts no positions, so there are none to draw")
    return solution.path


def _cells(given: ElementSet, solution: Solution) -> Floats:
    return np.stack(np.divmod(solution.slots, given.grid.cols), 1).astype(float)


def _colours(given: ElementSet, solution: Solution) -> Floats:
    """As in the paper: red at the top left, green at the bottom right."""
    down, across = (_cells(given, solution) / np.maximum(np.array(given.grid) - 1, 1)).T
    down = across if given.grid.rows == 1 else down
    return np.stack(
        [
            0.9 - 0.4 * (down + across),
            0.15 + 0.3 * (down + across),
            0.5 + 0.45 * (down - across) - 0.3 * (1 - abs(down - across)),
        ],
        1,
    ).clip(0, 1)


def _label(text: str) -> str:
    return text if len(text) <= _LABEL_CHARACTERS else text[: _LABEL_CHARACTERS - 1] + "…"


def _scatter(task: Task, given: ElementSet, solution: Solution, cells: Floats, title: str) -> Image.Image:
    import warnings

    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    rows, cols = given.grid
    figure = Figure((6, 6) if task.dims == 2 else (9, min(1.2 + 0.32 * cols, 40)), dpi=100, layout="constrained")
    axes: Any = figure.add_subplot()
    if task.dims == 2:
        size = min(80, 20_000 / given.grid.cells)
        axes.scatter(cells[:, 1], cells[:, 0], size, _colours(given, solution))
        axes.set(xlim=(-1, cols), ylim=(rows, -1), xlabel="column", ylabel="row", aspect="equal")
    else:
        shown = task.show(given, solution)
        labels = [_label(text) for text in shown] if isinstance(shown, list) else range(1, cols + 1)
        axes.scatter(cells[:, 1] + 1, solution.slots, 80, _colours(given, solution))
        axes.set_yticks(range(cols), labels, parse_math=False)
        axes.set(xlim=(0, cols + 1), ylim=(cols - 0.4, -0.6), xlabel="position")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set_title(title)
    axes.grid(alpha=0.25)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scripts that the font lacks
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def positions_picture(task: Task, given: ElementSet, solution: Solution) -> Image.Image:
    """The paper's figure 4: positions before assignment, coloured by the slot that each element came from."""
    return _scatter(task, given, solution, _path_of(solution)[-1], "Predicted positions")


def _moving_pieces(given: ElementSet, solution: Solution, path: Floats) -> list[Image.Image]:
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


def animation(task: Task, given: ElementSet, solution: Solution) -> list[Image.Image]:
    """The paper's figure 3: the reverse process, and then the assignment to cells."""
    steps = _path_of(solution)
    chosen = np.unique(np.linspace(0, len(steps) - 1, _FRAMES).round().astype(int))
    path = np.concatenate([steps[chosen], _cells(given, solution)[None]])
    if task.element == "piece":
        return _moving_pieces(given, solution, path)
    titles = [*(f"Step {step} of {len(steps) - 1}" for step in chosen), "Assigned"]
    return [_scatter(task, given, solution, cells, title) for cells, title in zip(path, titles, strict=True)]


def check_animation_target(target: Path) -> None:
    if target.suffix.lower() not in (".gif", ".webp", ".png"):
        raise InputError(f"an animation is a .gif, .webp or .png file, not {target}")


def write_animation(frames: Sequence[Image.Image], target: Path) -> None:
    check_animation_target(target)
    durations = [500, *[max(100, 2500 // len(frames))] * (len(frames) - 2), 2000]
    with staged(target) as staging:
        frames[0].save(staging, save_all=True, append_images=frames[1:], duration=durations, loop=0)
