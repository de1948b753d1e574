"""Files of predictions, ours or another system's. docs/evaluating.md gives the format.

Lists follow the true order, so a file means the same whatever shuffle its system saw.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.sets import Example, Solution
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome, Solved
from posdiff.io.examples import evaluation_cases
from posdiff.io.shards import name_of
from posdiff.io.sources import Source
from posdiff.io.staging import write_text
from posdiff.io.text import json_lines, read_text

Row = dict[str, Any]


def is_predictions(name: str | Path) -> bool:
    return str(name).lower().endswith(".jsonl")


def as_row(solved: Solved) -> Row:
    outcome, (given, answer), solution = solved

    def in_true_order(values: Any) -> list[Any]:
        by_cell = dict(zip(answer.slots.tolist(), values.tolist(), strict=True))
        return [by_cell.get(cell) for cell in range(given.grid.cells)]

    row: Row = {"name": outcome.name, "case": outcome.case, "slots": in_true_order(solution.slots)}
    if given.rotation:
        row["turns"] = in_true_order((solution.turns - answer.turns) % 4)
    scores = {name: score.value for name, score in outcome.scores.items()}
    return row | {"confidence": in_true_order(solution.confidence), "scores": scores}


def check_target(target: Path) -> None:
    if not is_predictions(target):
        raise InputError(f"predictions are JSON Lines, so their file's name must end in .jsonl, not {target}")
    if target.exists() and target.stat().st_size and '"slots"' not in read_text(target).partition("\n")[0]:
        raise InputError(f"{target} holds something other than predictions; choose another name")


def write_rows(target: Path, rows: Iterable[Row]) -> None:
    write_text(target, "".join(json.dumps(row) + "\n" for row in rows))


class Predictions:
    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, list(json_lines(read_text(path).split("\n"), path))
        for number, row in self.rows:
            if not isinstance(row, dict) or not isinstance(row.get("slots"), list):
                raise InputError(f'{path}, line {number}: expected {{"slots": [...]}}')
        self.cases = list(dict.fromkeys(str(row["case"]) for _, row in self.rows if "case" in row))

    def scored(self, task: Task, source: Source, limit: int | None, seed: int) -> Iterator[Solved]:
        samples, each = min(limit or len(source), len(source)), max(len(self.cases), 1)
        if len(self.rows) < samples * each or len(self.rows) > len(source) * each:
            wanted = f"{len(source)} samples" + (f" in {each} cases" if each > 1 else "")
            raise InputError(f"{self.path} has {len(self.rows)} predictions, but the shards hold {wanted}")
        named = any("name" in row for _, row in self.rows)
        waiting: dict[tuple[str, str], deque[tuple[int, Row]]] = defaultdict(deque)
        for number, row in self.rows:
            waiting[str(row.get("name", "")), str(row.get("case", ""))].append((number, row))
        for index, record in enumerate(islice(source, limit)):
            cases = evaluation_cases(task, record, index, seed)
            if len(cases) > 1 and not self.cases:
                raise InputError(f'{self.path} names no "case"; give its grid, as in task.grids={cases[0][0]}')
            for case, example in cases:
                if not (queue := waiting[name_of(record) if named else "", case if self.cases else ""]):
                    raise InputError(f"{self.path} has no prediction named {name_of(record)!r} for the case {case}")
                number, row = queue.popleft()
                solution = _solution(row, example, f"{self.path}, line {number}")
                outcome = Outcome.of(index, record, case, len(example.given), task.score(solution, example))
                yield Solved(outcome, example, solution)


def _solution(row: Row, example: Example, place: str) -> Solution:
    (given, answer), cells, slots = example, example.given.grid.cells, row["slots"]
    taken = [slot for slot in slots if slot is not None]
    if len(slots) != cells or not _all_below(taken, cells) or len(set(taken)) < len(taken):
        raise InputError(f"{place}: slots must hold each rank from 0 to {cells - 1} once")
    if len(taken) != len(given) or any(slots[cell] is None for cell in answer.slots):
        raise InputError(f"{place}: its nulls are not the missing pieces; give the task.missing and seed that made it")
    if ("turns" in row) != given.rotation:
        raise InputError(f'{place}: "turns" and task.rotation=true go together')
    listed = row.get("turns", [0] * cells)
    turns = [listed[cell] for cell in answer.slots] if isinstance(listed, list) and len(listed) == cells else [None]
    if not _all_below(turns, 4):
        raise InputError(f"{place}: turns must hold 0, 1, 2 or 3 for each piece")
    placed = np.array([slots[cell] for cell in answer.slots])
    return Solution(placed, (answer.turns + np.array(turns)) % 4, np.ones(len(given)))


def _all_below(numbers: list[Any], limit: int) -> bool:
    return all(type(number) is int and 0 <= number < limit for number in numbers)
