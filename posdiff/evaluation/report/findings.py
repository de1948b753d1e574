"""Scores the systems afresh, and keeps what the page shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posdiff.config.loading import flattened
from posdiff.core.errors import InputError, without_secrets
from posdiff.core.sets import Solution
from posdiff.core.task import Task
from posdiff.evaluation.comparison import Row, compared, solved_by_each
from posdiff.evaluation.evaluator import Outcome
from posdiff.evaluation.report.gallery import GalleryItem, Results, gallery
from posdiff.evaluation.report.words import typical_words
from posdiff.evaluation.system import Benchmark, System, benchmark_for


@dataclass(frozen=True)
class Findings:
    """Of the systems that were scored on one benchmark."""

    task: Task
    scored_on: str
    samples: int
    rows: list[Row]
    differences: dict[str, list[str]]  # by key, each row's value
    by_size: list[dict[int, float]]  # for each row, its headline score
    examples: dict[str, list[GalleryItem]]
    words: list[list[tuple[str, float]]]  # of the best row
    words_of: str


def examine(
    systems: Sequence[System], shards: str | None, overrides: Sequence[str], limit: int, device: str | None
) -> list[Findings]:
    """Without `shards`, runs are scored on their validation data, and the other systems on the first run's."""
    data_of_runs = [system.run.data if system.run and system.run.data.val else None for system in systems]
    if not shards and not any(data_of_runs):
        raise InputError(f"{systems[0].name} is no run with data.val; name shards to score it on with --shards")
    groups = defaultdict(list)
    for system, data in zip(systems, data_of_runs, strict=True):
        data = data or next(filter(None, data_of_runs), None)
        groups[(data.val or (), data.image_key) if data and not shards else ((str(shards),), None)].append(system)
    findings = []
    for (names, image_key), group in groups.items():
        changes = [*([f"data.image_key={image_key}"] if image_key else []), *overrides]
        benchmark = benchmark_for(group, names, changes, limit, pipes=False)
        findings.append(_examine(group, benchmark, changes, device, without_secrets(", ".join(names))))
    return findings


def _examine(
    systems: list[System], benchmark: Benchmark, overrides: list[str], device: str | None, data: str
) -> Findings:
    by_system, texts, task = list[Results](), list[list[list[str]]](), benchmark.task
    for solutions in solved_by_each(systems, benchmark, overrides, device):
        by_system.append({})
        texts.append([])
        for outcome, example, solution in solutions:
            by_system[-1][outcome.index, outcome.case] = outcome, _without_path(solution)
            if isinstance(lines := task.show(example.given, solution), list):
                texts[-1].append(lines)
    outcomes = [[outcome for outcome, _ in results.values()] for results in by_system]
    rows = compared(systems, outcomes, task)
    members = [[systems.index(system) for system in row.systems] for row in rows]
    leader = max(
        range(len(rows)), key=lambda at: sum(rows[at].cells[case, task.headline].mean for case in rows[at].seconds)
    )
    return Findings(
        task,
        data,
        len({index for index, _ in by_system[0]}),
        rows,
        _differences(rows),
        [_by_size([outcome for at in group for outcome in outcomes[at]], task.headline) for group in members],
        gallery(benchmark, {systems[group[0]].name: by_system[group[0]] for group in members}),
        typical_words(texts[members[leader][0]]) if any(texts) else [],
        rows[leader].systems[0].name,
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
    for first in (row.systems[0] for row in rows):
        config = first.run or (first.configs[0] if len(first.configs) == 1 and first.parameters else None)
        settings.append(flattened(config.model_dump(mode="json", exclude={"out"})) if config else {})
    keys = dict.fromkeys(key for flat in settings for key in flat)
    return {
        key: [without_secrets(str(flat.get(key, ""))) for flat in settings]
        for key in keys
        if len({str(flat[key]) for flat in settings if key in flat}) > 1
    }
