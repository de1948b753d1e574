"""Pictures of a sequence being ordered."""

import numpy as np
from PIL import Image

from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.io.charts import chart, draw_paths, rendered, slot_colours

_LABEL_CHARACTERS = 70


def _label(text: str) -> str:
    return text if len(text) <= _LABEL_CHARACTERS else text[: _LABEL_CHARACTERS - 1] + "…"


def plot_ranks(given: ElementSet, solution: Solution, path: Floats, title: str, shown: object) -> Image.Image:
    """`shown` labels the rows, if it is a list of lines."""
    count = len(given)
    axes = chart((9, min(1.2 + 0.32 * count, 40)), title)
    axes.set(xlim=(0, count + 1), ylim=(count - 0.4, -0.6), xlabel="position")
    points = np.stack(np.broadcast_arrays(path[..., 1] + 1, solution.slots), -1)
    draw_paths(axes, points, slot_colours(given, solution), 80)
    labels = list(map(_label, shown)) if isinstance(shown, list) else range(1, count + 1)
    axes.set_yticks(range(count), labels, parse_math=False)
    return rendered(axes.figure)
