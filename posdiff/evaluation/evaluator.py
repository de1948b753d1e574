"""One evaluator for every task and method."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple, cast

import numpy as np

from posdiff.core.calibration import Observation
from posdiff.core.sets import ConfidenceFeatures, Example, Solution
from posdiff.core.task import Record, Scores, Task
from posdiff.evaluation.intervals import estimate
from posdiff.io import pulse
from posdiff.io.console import progress
from posdiff.io.examples import evaluation_cases
from posdiff.io.shards import metadata, name_of
from posdiff.io.sources import Source
from posdiff.solver import ELEMENTS_PER_BATCH, Solver

_RECORDS_PER_CHUNK = 32


class Outcome(NamedTuple):
    index: int  # type: ignore[assignment]
    name: str
    group: str
    case: str
    size: int
    scores: Scores
    seconds: float = 0.0

    @classmethod
    def of(cls, index: int, record: Record, case: str, size: int, scores: Scores, seconds: float = 0.0) -> "Outcome":
        return cls(index, name_of(record), str(metadata(record).get("group", index)), case, size, scores, seconds)


class Solved(NamedTuple):
    outcome: Outcome
    example: Example
    solution: Solution

    def observation(self, task: Task) -> Observation:
        """What calibration learns from."""
        return Observation(cast(ConfidenceFeatures, self.solution.features), task.in_place(self.solution, self.example))


def solve_source(
    solver: Solver, source: Source, limit: int | None = None, rank: int = 0, ranks: int = 1
) -> Iterator[Solved]:
    """This rank's share of the records. Batches are the same however many ranks there are."""
    records, total = enumerate(islice(source, limit)), min(len(source), limit or len(source))
    per_chunk = min(_RECORDS_PER_CHUNK, -(-total // 4))
    with progress("evaluating", total) as update:
        for number in count():
            if not (chunk := list(islice(records, per_chunk))):
                return
            if number % ranks == rank:
                yield from _solve_chunk(solver, chunk)
            update(chunk[-1][0] + 1, "")


def _solve_chunk(solver: Solver, chunk: Sequence[tuple[int, Record]]) -> Iterator[Solved]:
    by_case = defaultdict(list)
    for index, record in chunk:
        for case, example in evaluation_cases(solver.task, record, index, solver.seed):
            by_case[case].append((index, record, example))
    for case, entries in by_case.items():
        entries.sort(key=lambda entry: len(entry[2].given))
        per_batch = max(1, ELEMENTS_PER_BATCH // len(entries[-1][2].given))
        for start in range(0, len(entries), per_batch):
            part, began = entries[start : start + per_batch], time.perf_counter()
            solutions = solver.solve_sets([example.given for _, _, example in part])
            pulse.beat()
            seconds = (time.perf_counter() - began) / len(part)
            for (index, record, example), solution in zip(part, solutions, strict=True):
                scores = solver.task.score(solution, example)
                yield Solved(Outcome.of(index, record, case, len(example.given), scores, seconds), example, solution)


def summarise(outcomes: Iterable[Outcome]) -> dict[str, dict[str, Any]]:
    """For each case: how many sets, the seconds that one took, and each metric's mean, low and high."""
    by_case = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.index):
        by_case[outcome.case].append(outcome)
    return {
        case: {
            "sets": len(of_case),
            "seconds_per_set": float(np.mean([outcome.seconds for outcome in of_case])),
            "metrics": {
                name: estimate(
                    [outcome.scores[name] for outcome in of_case], [outcome.group for outcome in of_case]
                )._asdict()
                for name in of_case[0].scores
            },
        }
        for case, of_case in by_case.items()
    }


def headline(summary: dict[str, dict[str, Any]], metric: str) -> float:
    return float(np.mean([case["metrics"][metric]["mean"] for case in summary.values()]))
