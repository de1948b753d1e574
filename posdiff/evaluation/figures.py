"""Pictures of a solve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Floats, Ints, Solution
from posdiff.core.task import Task
from posdiff.io.charts import slot_cells
from posdiff.io.images import opaque

if TYPE_CHECKING:
    from posdiff.evaluation.evaluator import Solved

_GAP = 16
_CAPTION = 26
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


def what_training_adds(task: Task, untrained: Sequence["Solved"], trained: Sequence["Solved"]) -> Image.Image:
    """A row for each set: as it was given, and as each model arranges it, with its score."""
    panels = []
    for before, after in zip(untrained, trained, strict=True):
        given = after.example.given
        panels.append(("Given", task.show(given, Solution.upright(np.arange(len(given))))))
        for name, solved in (("Before training", before), ("After training", after)):
            score = solved.outcome.scores[task.headline].value
            panels.append((f"{name}: {score:.0%}", task.show(given, solved.solution)))
    pictures = [(caption, opaque(view)) for caption, view in panels if isinstance(view, Image.Image)]
    width, height = np.max([picture.size for _, picture in pictures], 0) + np.array([_GAP, _CAPTION])
    sheet = Image.new("RGB", (3 * width - _GAP, len(trained) * height), "white")
    for index, (caption, picture) in enumerate(pictures):
        left, top = index % 3 * width, index // 3 * height + _CAPTION
        ImageDraw.Draw(sheet).text((left, top - 3), caption, "black", font_size=14, anchor="ld")
        sheet.paste(picture, (left, top))
    return sheet


def _path_of(solution: Solution) -> Floats:
    if solution.path is None:
        raise InputError("this method predicts no positions, so there are none to draw")
    return solution.path


def positions_picture(task: Task, given: ElementSet, solution: Solution) -> Image.Image:
    """The paper's figure 4: positions before assignment, coloured by the slot that each element ends in."""
    return task.plot(given, solution, _path_of(solution), "Predicted positions, and their paths")


def animation(task: Task, given: ElementSet, solution: Solution, shown_at: Ints) -> list[Image.Image]:
    """The paper's figure 3: the input, the reverse process, and then the assignment to cells.

    `shown_at` is each element's cell in the input.
    """
    steps = _path_of(solution)
    chosen = np.unique(np.linspace(0, len(steps) - 1, _FRAMES).round().astype(int))
    start, end = (slot_cells(given, one)[None] for one in (Solution.upright(shown_at), solution))
    path = np.concatenate([start, steps[chosen], end])
    titles = ["Given", *(f"Step {step} of {len(steps) - 1}" for step in chosen), "Assigned"]
    return task.animate(given, solution, path, titles)
