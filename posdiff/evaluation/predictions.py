"""Scores another system's orders.

A line of the file is {"slots": [...]}: the rank that the system gave to the text's first sentence,
its second, and so on. Lines follow the order of the shards, unless each has the sample's "name".
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from posdiff import registry
from posdiff.core.errors import InputError
from posdiff.core.sets import Example, Solution
from posdiff.evaluation.evaluator import Outcome
from posdiff.io.shards import metadata, name_of
from posdiff.io.sources import Source
from posdiff.io.text import json_lines, read_text


def score_predictions(path: Path, source: Source, limit: int | None = None) -> Iterator[Outcome]:
    rows = json_lines(read_text(path), path)
    for number, row in rows:
        if not isinstance(row, dict) or not isinstance(row.get("slots"), list):
            raise InputError(f'{path}, line {number}: expected {{"slots": [...]}}')
    if len(rows) not in (len(source), min(limit or len(source), len(source))):
        raise InputError(f"{path} has {len(rows)} predictions, but the shards hold {len(source)} samples")
    task = registry.config_class("tasks", "sentences")()  # stories are scored alike
    named = {str(row["name"]): (number, row) for number, row in rows if "name" in row}
    for index, record in enumerate(islice(source, limit)):
        if not (size := len(metadata(record).get("sentences", ()))):
            raise InputError("a file of predictions can be scored on sentences or stories only")
        if named and name_of(record) not in named:
            raise InputError(f"{path} has no prediction named {name_of(record)!r}")
        number, row = named[name_of(record)] if named else rows[index]
        if any(type(slot) is not int for slot in row["slots"]) or sorted(row["slots"]) != list(range(size)):
            raise InputError(f"{path}, line {number}: slots must hold each rank from 0 to {size - 1} once")
        scores = task.score(Solution.upright(np.array(row["slots"])), Example.in_order(range(size)))
        yield Outcome.of(index, record, "all", size, scores)
