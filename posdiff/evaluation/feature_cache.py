"""Frozen features, computed once and kept in shards that mirror the data's."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posdiff.core.errors import InputError
from posdiff.core.method import Frozen
from posdiff.core.task import Record, Task
from posdiff.evaluation.examples import encode_features
from posdiff.io.console import tracked
from posdiff.io.records import read_shard
from posdiff.io.shards import Shard, write_shard
from posdiff.io.sources import Source
from posdiff.io.staging import cache_folder, staged, write_text

_RECORDS_PER_PASS = 500


def _twin_path(frozen: Frozen, task: Task, shard: Shard) -> Path:
    return cache_folder() / "features" / frozen.key / f"{task.kind}-{shard.sha256[:32]}.tar"


def _twin(path: Path) -> Shard | None:
    try:
        twin = Shard(str(path), *json.loads(path.with_suffix(".json").read_bytes()))
        return twin if path.stat().st_size == twin.bytes else None
    except (OSError, ValueError, TypeError):
        return None


def _elements(task: Task, record: Record) -> list[Any]:
    try:
        return list(task.sample(record, np.random.default_rng(0)).given.elements)
    except InputError:  # reported, or skipped, by whoever reads the record itself
        return []


def _feature_records(frozen: Frozen, task: Task, shard: Shard) -> Iterator[Record]:
    records = read_shard(shard)
    while chunk := list(islice(records, _RECORDS_PER_PASS)):
        sets = [_elements(task, record) for record in chunk]
        features = iter(frozen.compute([element for one in sets for element in one]) if any(sets) else [])
        for record, one in zip(chunk, sets, strict=True):
            own = list(islice(features, len(one))) or [torch.zeros(0)]
            yield {"__key__": record["__key__"], "safetensors": encode_features(own)}


def fill_cache(source: Source, task: Task, parts: Sequence[Frozen], rank: int = 0, ranks: int = 1) -> None:
    """Computes this rank's share of what is missing."""
    if not task.cacheable:
        return
    share = [(frozen, shard) for frozen in parts for shard in source.shards][rank::ranks]
    missing = [(frozen, shard) for frozen, shard in share if _twin(_twin_path(frozen, task, shard)) is None]
    for frozen, shard in tracked(missing, "caching frozen features, shard", len(missing)):
        path = _twin_path(frozen, task, shard)
        with staged(path) as staging:
            twin = write_shard(staging, _feature_records(frozen, task, shard))
        write_text(path.with_suffix(".json"), json.dumps(twin[1:]))


def with_features(source: Source, task: Task, parts: Sequence[Frozen]) -> Source:
    """The source with its features attached; any that this machine's cache lacks are computed."""
    if not task.cacheable:
        return source
    fill_cache(source, task, parts)
    twins = {frozen.key: [_twin(_twin_path(frozen, task, shard)) for shard in source.shards] for frozen in parts}
    return replace(source, features={key: tuple(filter(None, shards)) for key, shards in twins.items()})
