"""From a record to shuffled examples: the one way in which sets reach a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from posdiff.core.errors import ChoiceNeeded, InputError
from posdiff.core.sets import Example
from posdiff.core.task import Record, Task
from posdiff.io.shards import name_of
from posdiff.io.sources import CACHED


class BadSample(InputError):
    """One record cannot be used; the shard round it is sound."""


@contextmanager
def _blaming(record: Record) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        kind = ChoiceNeeded if isinstance(error, ChoiceNeeded) else BadSample
        raise kind(f"sample {name_of(record)!r} of {record.get('__url__')}: {error}") from error


def encode_features(features: Sequence[Tensor]) -> bytes:
    lengths = torch.tensor([len(rows) for rows in features])
    return safetensors.torch.save({"rows": torch.cat(list(features)), "lengths": lengths})


def _prepared(example: Example, record: Record, rng: np.random.Generator) -> Example:
    stored = {key: safetensors.torch.load(data) for key, data in record.get(CACHED, {}).items()}
    cached = {key: found["rows"].split(found["lengths"].tolist()) for key, found in stored.items()}
    return Example(replace(example.given, cached=cached), example.answer).shuffled(rng)


def training_example(task: Task, record: Record, rng: np.random.Generator) -> Example:
    with _blaming(record):
        return _prepared(task.sample(record, rng), record, rng)


def evaluation_cases(task: Task, record: Record, index: int, seed: int) -> list[tuple[str, Example]]:
    """The same for every model, given the record's place in the data and the seed."""
    rng = np.random.default_rng([index, seed])
    with _blaming(record):
        cases = [(case, _prepared(example, record, rng)) for case, example in task.cases(record, rng)]
    return [(case, Example(replace(given, seed=seed), answer)) for case, (given, answer) in cases]
