"""Scores a run's model afresh, and keeps what the page shows."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from posdiff.config.loading import load_run_config
from posdiff.core.errors import InputError
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome, Solved, solve_source, summarise
from posdiff.evaluation.feature_cache import with_features
from posdiff.evaluation.figures import before_and_after
from posdiff.evaluation.intervals import Estimate, estimate
from posdiff.evaluation.report.words import typical_words
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import open_source
from posdiff.solver import load

_EXAMPLES = 2


class Shown(NamedTuple):
    title: str
    picture: Image.Image | None
    lines: list[tuple[int, str]]  # in predicted order, each with its true place


@dataclass(frozen=True)
class Findings:
    name: str
    scored_on: str
    headline: str
    rows: list[dict[str, Any]]
    summary: dict[str, dict[str, Any]]
    by_size: dict[int, Estimate]
    examples: dict[str, list[Shown]]
    words: list[list[tuple[str, float]]]


def examine(run: Path, shards: str | None, limit: int, device: str | None) -> Findings:
    folder = RunFolder(run)
    if not folder.config.is_file():
        raise InputError(f"{run} is not a run folder: it has no {folder.config.name}")
    names = (shards,) if shards else load_run_config([str(folder.config)]).data.val
    if not names:
        raise InputError(f"{run} was trained without data.val; name shards to score it on with --shards")
    solver = load(folder.path, device=device)
    task = solver.task
    source = with_features(open_source(names, task.kind).first(limit), task, solver.method.frozen())

    outcomes, texts, extremes = [], [], list[Solved]()
    for solved in solve_source(solver, source, limit):
        outcomes.append(solved.outcome)
        if isinstance(lines := task.show(solved.example.given, solved.solution), list):
            texts.append(lines)
        extremes = sorted(
            [*extremes, solved], key=lambda one: (one.outcome.scores[task.headline].value, one.outcome.size)
        )
        del extremes[_EXAMPLES:-_EXAMPLES]
    examples = {"Best": extremes[::-1][:_EXAMPLES], "Worst": extremes[:_EXAMPLES]}
    return Findings(
        str(run),
        ", ".join(names),
        task.headline,
        folder.rows(),
        summarise(outcomes),
        _by_size(outcomes, task.headline),
        {label: [_shown(task, solved) for solved in chosen] for label, chosen in examples.items()},
        typical_words(texts) if texts else [],
    )


def _by_size(outcomes: list[Outcome], metric: str) -> dict[int, Estimate]:
    sized = defaultdict(list)
    for outcome in outcomes:
        sized[outcome.size].append(outcome)
    return {
        size: estimate([one.scores[metric] for one in own], [one.group for one in own])
        for size, own in sorted(sized.items())
    }


def _shown(task: Task, solved: Solved) -> Shown:
    outcome, example, solution = solved
    title = f"{outcome.name}, {outcome.size} elements: {task.headline} {outcome.scores[task.headline].value:.2f}"
    view = before_and_after(task, example.given, solution)
    if isinstance(view, Image.Image):
        return Shown(title, view, [])
    return Shown(
        title, None, list(zip((example.answer.slots[solution.slots.argsort()] + 1).tolist(), view, strict=True))
    )
