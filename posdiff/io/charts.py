"""What the drawings of all tasks share."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.io.staging import staged


def chart(inches: tuple[float, float], title: str) -> Any:
    """The axes of a new figure."""
    from matplotlib.figure import Figure

    axes: Any = Figure(inches, dpi=100, layout="constrained").add_subplot(title=title)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(alpha=0.25)
    return axes


def draw_paths(axes: Any, points: Floats, colours: Floats, area: float) -> None:
    """For [steps, elements, 2] points (x, y): a faint line along each element's way, and a dot at its end.

    A noisy point beyond the axes is held at their edge.
    """
    from matplotlib.collections import LineCollection

    points = points.clip(*np.sort([axes.get_xlim(), axes.get_ylim()]).T)
    axes.add_collection(LineCollection(list(points.swapaxes(0, 1)), colors=colours, linewidths=area / 60, alpha=0.35))
    axes.scatter(*points[-1].T, area, colours, zorder=3, clip_on=False)


def rendered(figure: Any) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scripts that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png")
    return Image.open(buffer).convert("RGB")


def slot_cells(given: ElementSet, solution: Solution) -> Floats:
    return np.stack(np.divmod(solution.slots, given.grid.cols), 1).astype(float)


def slot_colours(given: ElementSet, solution: Solution) -> Floats:
    """As in the paper: red at the top left, green at the bottom right."""
    down, across = (slot_cells(given, solution) / np.maximum(np.array(given.grid) - 1, 1)).T
    down = across if given.grid.rows == 1 else down
    diagonal, skew = down + across, down - across
    channels = 0.9 - 0.4 * diagonal, 0.15 + 0.3 * diagonal, 0.5 + 0.45 * skew - 0.3 * (1 - abs(skew))
    return np.stack(channels, 1).clip(0, 1)


def check_animation_target(target: Path) -> None:
    if target.suffix.lower() not in (".gif", ".webp", ".png"):
        raise InputError(f"an animation is a .gif, .webp or .png file, not {target}")


def write_animation(frames: Sequence[Image.Image], target: Path) -> None:
    check_animation_target(target)
    durations = [1000, *[max(60, 2500 // len(frames))] * (len(frames) - 2), 2000]
    with staged(target) as staging:
        frames[0].save(staging, save_all=True, append_images=frames[1:], duration=durations, loop=0)
