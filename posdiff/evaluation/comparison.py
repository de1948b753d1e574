"""Several systems on the same shuffles, each tested against the best."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from posdiff.config.overrides import ScoringConfig, outside
from posdiff.core.errors import InputError
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome, Solved
from posdiff.evaluation.intervals import Estimate, by_group, estimate, p_value, resampled_means
from posdiff.evaluation.system import Benchmark, System
from posdiff.io.console import log


class Cell(NamedTuple):
    mean: float
    deviation: float | None  # between seeds
    low: float | None
    high: float | None
    best: bool
    p: float | None  # against the best


class Row(NamedTuple):
    label: str
    systems: list[System]  # several if they differ only in seed
    seconds: dict[str, float]  # per set, by case
    cells: dict[tuple[str, str], Cell]  # by case and metric


def solved_by_each(
    systems: Sequence[System], benchmark: Benchmark, overrides: Sequence[str], device: str | None
) -> Iterator[Iterator[Solved]]:
    """Each system's solutions, under those of the overrides that it has keys for."""
    for override in outside(overrides, *ScoringConfig.model_fields):
        if not any(system.has(override) for system in systems):
            raise InputError(f"none of the models has the key of {override!r}")
    for system in systems:
        known = [override for override in overrides if system.has(override)]
        left_out = [override for override in outside(overrides, *ScoringConfig.model_fields) if override not in known]
        log.info(f"scoring {system.name}" + (f", which has no key for {', '.join(left_out)}" if left_out else ""))
        yield system.solve(benchmark, known, device)


def _differ_only_in_seed(first: System, second: System) -> bool:
    if not (first.run and second.run) or first.run.seed == second.run.seed or first.configs != second.configs:
        return False
    return first.run.model_dump(exclude={"seed", "out"}) == second.run.model_dump(exclude={"seed", "out"})


def _seed_groups(systems: Sequence[System]) -> list[list[int]]:
    groups: list[list[int]] = []
    for number, system in enumerate(systems):
        fitting = (one for one in groups if all(_differ_only_in_seed(system, systems[at]) for at in one))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(number)
    return groups


def _label(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    start = commonprefix(names)  # noqa: RUF071
    end = commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return f"{start}*{end} ({len(names)} seeds)"


def compared(systems: Sequence[System], outcomes: Sequence[Sequence[Outcome]], task: Task) -> list[Row]:
    groups = _seed_groups(systems)
    rows = [Row(_label([systems[at].name for at in group]), [systems[at] for at in group], {}, {}) for group in groups]
    ordered = [sorted(run, key=lambda outcome: outcome.index) for run in outcomes]
    for case in dict.fromkeys(outcome.case for outcome in ordered[0]):
        runs = [[[one for one in ordered[at] if one.case == case] for at in group] for group in groups]
        for row, row_runs in zip(rows, runs, strict=True):
            row.seconds[case] = float(np.mean([outcome.seconds for run in row_runs for outcome in run]))
        for metric in runs[0][0][0].scores:
            for row, cell in zip(rows, _column(runs, metric, metric in task.lower_is_better), strict=True):
                row.cells[case, metric] = cell
    return rows


def _column(rows: list[list[list[Outcome]]], metric: str, lower_is_better: bool) -> Iterator[Cell]:
    """A paired bootstrap: all rows are scored on the same resampled groups, each with its own resampled seeds."""
    groups = [outcome.group for outcome in rows[0][0]]
    scores = [[[outcome.scores[metric] for outcome in run] for run in row] for row in rows]
    totals = by_group(scores[0][0], groups)[1]
    sums = [np.array([by_group(run, groups)[0] for run in row]) for row in scores]
    means = [row_sums.sum(1) / (totals.sum() or 1) for row_sums in sums]
    best = int(np.argmin([run_means.mean() * (1 if lower_is_better else -1) for run_means in means]))
    resampled = [resampled_means(row_sums, totals, row) for row, row_sums in enumerate(sums)] if len(totals) > 1 else []
    for row, run_means in enumerate(means):
        if len(run_means) == 1:
            found = estimate(scores[row][0], groups)
        else:
            low, high = np.quantile(resampled[row], (0.025, 0.975)).tolist() if resampled else (None, None)
            found = Estimate(float(run_means.mean()), low, high)
        deviation = float(run_means.std(ddof=1)) if len(run_means) > 1 else None
        p = p_value(resampled[row] - resampled[best]) if resampled and row != best else None
        yield Cell(
            found.mean,
            deviation,
            found.low,
            found.high,
            bool(np.isclose(run_means.mean(), means[best].mean(), 0, 1e-12)),
            p,
        )
