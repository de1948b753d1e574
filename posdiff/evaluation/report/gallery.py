"""The few examples that tell most, each as every model solved it."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from posdiff.core.sets import Example, Solution
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome
from posdiff.evaluation.summaries import describe_number, metric_label
from posdiff.evaluation.system import Benchmark
from posdiff.io.examples import evaluation_cases

Key = tuple[int, str]  # a record's index, and the case
Results = dict[Key, tuple[Outcome, Solution]]

_EACH = 2


class View(NamedTuple):
    caption: str
    picture: Image.Image | None
    lines: list[tuple[int, str]]  # in predicted order, each with its true place


class GalleryItem(NamedTuple):
    title: str
    views: list[View]


def _chosen(by_system: Mapping[str, Results], metric: str) -> dict[str, list[Key]]:
    first = next(iter(by_system.values()))
    scores = {key: np.array([results[key][0].scores[metric].value for results in by_system.values()]) for key in first}
    rankings = {
        "Where they differ most": sorted(
            (key for key in first if np.ptp(scores[key])), key=lambda key: -np.ptp(scores[key])
        ),
        "Worst": sorted((key for key in first if scores[key].max() < 1), key=lambda key: scores[key].mean()),
        "Best": sorted(first, key=lambda key: (-scores[key].mean(), -first[key][0].size)),
    }
    chosen, shown = dict[str, list[Key]](), set[int]()
    for title, ranking in rankings.items():
        for key in ranking:
            if key[0] not in shown and len(chosen.setdefault(title, [])) < _EACH:
                chosen[title].append(key)
                shown.add(key[0])
    return chosen


def gallery(benchmark: Benchmark, by_system: Mapping[str, Results]) -> dict[str, list[GalleryItem]]:
    chosen, task = _chosen(by_system, benchmark.task.headline), benchmark.task
    wanted = {index for keys in chosen.values() for index, _ in keys}
    examples = {
        (index, case): example
        for index, record in enumerate(islice(benchmark.source, max(wanted) + 1))
        if index in wanted
        for case, example in evaluation_cases(task, record, index, benchmark.seed)
    }

    def item(key: Key) -> GalleryItem:
        example, views = examples[key], []
        for name, (outcome, solution) in ((name, results[key]) for name, results in by_system.items()):
            score = describe_number(task.headline, outcome.scores[task.headline].value)
            metric, _, unit = metric_label(task.headline).partition(" ")
            views.append(_view(f"{name}: {metric} {score}{unit}", task, example, solution))
        if views[0].picture:
            views.insert(0, _view("Given", task, example, Solution.upright(np.arange(len(example.given)))))
        return GalleryItem(f"{outcome.name}, {outcome.size} elements", views)

    return {title: list(map(item, keys)) for title, keys in chosen.items()}


def _view(caption: str, task: Task, example: Example, solution: Solution) -> View:
    shown = task.show(example.given, solution)
    if isinstance(shown, Image.Image):
        return View(caption, shown, [])
    true_places = example.answer.slots[solution.slots.argsort()] + 1
    return View(caption, None, list(zip(true_places.tolist(), shown, strict=True)))
