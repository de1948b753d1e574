"""Scores the entrants afresh, and keeps what the page shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posdiff.config.loading import flattened
from posdiff.core.errors import InputError, without_secrets
from posdiff.core.sets import Solution
from posdiff.core.task import Task
from posdiff.evaluation.comparison import Row, compared, sittings
from posdiff.evaluation.entrant import Entrant, Exam, set_exam
from posdiff.evaluation.evaluator import Outcome
from posdiff.evaluation.report.gallery import Exhibit, Sheet, exhibits
from posdiff.evaluation.report.words import typical_words


@dataclass(frozen=True)
class Findings:
    """Of the entrants that sat one exam."""

    task: Task
    scored_on: str
    samples: int
    rows: list[Row]
    differences: dict[str, list[str]]  # by key, each row's value
    by_size: list[dict[int, float]]  # for each row, its headline score
    examples: dict[str, list[Exhibit]]
    words: list[list[tuple[str, float]]]  # of the best row
    words_of: str


def examine(
    entrants: Sequence[Entrant], shards: str | None, overrides: Sequence[str], limit: int, device: str | None
) -> list[Findings]:
    """Without `shards`, runs are scored on their validation data, and the other entrants on the first run's."""
    own_data = [entrant.run.data if entrant.run and entrant.run.data.val else None for entrant in entrants]
    if not shards and not any(own_data):
        raise InputError(f"{entrants[0].name} is no run with data.val; name shards to score it on with --shards")
    groups = defaultdict(list)
    for entrant, data in zip(entrants, own_data, strict=True):
        data = data or next(filter(None, own_data), None)
        groups[(data.val or (), data.image_key) if data and not shards else ((str(shards),), None)].append(entrant)
    findings = []
    for (names, image_key), group in groups.items():
        changes = [*([f"data.image_key={image_key}"] if image_key else []), *overrides]
        exam = set_exam(group, names, changes, limit, pipes=False)
        findings.append(_examine(group, exam, changes, device, without_secrets(", ".join(names))))
    return findings


def _examine(entrants: list[Entrant], exam: Exam, overrides: list[str], device: str | None, data: str) -> Findings:
    sheets, texts, task = list[Sheet](), list[list[list[str]]](), exam.task
    for sitting in sittings(entrants, exam, overrides, device):
        sheets.append({})
        texts.append([])
        for outcome, example, solution in sitting:
            sheets[-1][outcome.index, outcome.case] = outcome, _without_path(solution)
            if isinstance(lines := task.show(example.given, solution), list):
                texts[-1].append(lines)
    outcomes = [[outcome for outcome, _ in sheet.values()] for sheet in sheets]
    rows = compared(entrants, outcomes, task)
    members = [[entrants.index(entrant) for entrant in row.entrants] for row in rows]
    leader = max(
        range(len(rows)), key=lambda at: sum(rows[at].cells[case, task.headline].mean for case in rows[at].seconds)
    )
    return Findings(
        task,
        data,
        len({index for index, _ in sheets[0]}),
        rows,
        _differences(rows),
        [_by_size([outcome for at in own for outcome in outcomes[at]], task.headline) for own in members],
        exhibits(exam, {entrants[own[0]].name: sheets[own[0]] for own in members}),
        typical_words(texts[members[leader][0]]) if any(texts) else [],
        rows[leader].entrants[0].name,
    )


def _without_path(solution: Solution) -> Solution:
    return replace(solution, path=None)


def _by_size(outcomes: list[Outcome], metric: str) -> dict[int, float]:
    sized = defaultdict(list)
    for outcome in outcomes:
        sized[outcome.size].append(outcome.scores[metric].value)
    return {size: float(np.mean(values)) for size, values in sorted(sized.items())}


def _differences(rows: Sequence[Row]) -> dict[str, list[str]]:
    """The keys that several rows have, with other values."""
    settings: list[dict[str, Any]] = []
    for first in (row.entrants[0] for row in rows):
        config = first.run or (first.configs[0] if len(first.configs) == 1 and first.parameters else None)
        settings.append(flattened(config.model_dump(mode="json", exclude={"out"})) if config else {})
    keys = dict.fromkeys(key for own in settings for key in own)
    return {
        key: [without_secrets(str(own.get(key, ""))) for own in settings]
        for key in keys
        if len({str(own[key]) for own in settings if key in own}) > 1
    }
