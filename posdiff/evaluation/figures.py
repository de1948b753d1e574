"""Pictures of a solve."""

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.core.task import Task
from posdiff.io.charts import slot_cells
from posdiff.io.images import opaque

_GAP = 16
_FRAMES = 30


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


def positions_picture(task: Task, given: ElementSet, solution: Solution) -> Image.Image:
    """The paper's figure 4: positions before assignment, coloured by the slot that each element came from."""
    return task.plot(given, solution, _path_of(solution)[-1], "Predicted positions")


def animation(task: Task, given: ElementSet, solution: Solution) -> list[Image.Image]:
    """The paper's figure 3: the reverse process, and then the assignment to cells."""
    steps = _path_of(solution)
    chosen = np.unique(np.linspace(0, len(steps) - 1, _FRAMES).round().astype(int))
    path = np.concatenate([steps[chosen], slot_cells(given, solution)[None]])
    titles = [*(f"Step {step} of {len(steps) - 1}" for step in chosen), "Assigned"]
    return task.animate(given, solution, path, titles)
