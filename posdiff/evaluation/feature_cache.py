"""Frozen features, computed once and kept in shards that mirror the data's."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posdiff.core.errors import InputError
from posdiff.core.method import Frozen
from posdiff.core.task import Record, Task
from posdiff.io import pulse
from posdiff.io.console import tracked
from posdiff.io.examples import encode_features
from posdiff.io.records import read_shard
from posdiff.io.shards import Shard, write_shard
from posdiff.io.sources import Source
from posdiff.io.staging import cache_folder, staged, write_text

_RECORDS_PER_PASS = 100
_SETS_TIMED = 8


def _twin_path(frozen: Frozen, task: Task, shard: Shard) -> Path:
    settings = task.model_dump_json(exclude={"kind"})  # they may change what a record's elements are
    variant = "" if settings == "{}" else f"-{hashlib.sha256(settings.encode()).hexdigest()[:12]}"
    return cache_folder() / "features" / frozen.key / f"{task.kind}{variant}-{shard.sha256[:32]}.tar"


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
        pulse.beat()
        for record, one in zip(chunk, sets, strict=True):
            of_record = list(islice(features, len(one))) or [torch.zeros(0)]
            yield {"__key__": record["__key__"], "safetensors": encode_features(of_record)}


def fill_cache(
    source: Source,
    task: Task,
    parts: Sequence[Frozen],
    rank: int = 0,
    ranks: int = 1,
    advanced: Callable[[], object] = int,
) -> None:
    """Computes this rank's share of what is missing, and calls `advanced` after each shard."""
    if not task.cacheable:
        return
    share = [(frozen, shard) for frozen in parts for shard in source.shards][rank::ranks]
    missing = [(frozen, shard) for frozen, shard in share if _twin(_twin_path(frozen, task, shard)) is None]
    for frozen, shard in tracked(missing, "caching frozen features, shard", len(missing)):
        path = _twin_path(frozen, task, shard)
        with staged(path) as staging:
            twin = write_shard(staging, _feature_records(frozen, task, shard))
        write_text(path.with_suffix(".json"), json.dumps(twin[1:4]))
        advanced()


def with_features(source: Source, task: Task, parts: Sequence[Frozen]) -> Source:
    """The source with its features attached; any that this machine's cache lacks are computed."""
    if not task.cacheable:
        return source
    fill_cache(source, task, parts)
    twins = {frozen.key: [_twin(_twin_path(frozen, task, shard)) for shard in source.shards] for frozen in parts}
    return replace(source, features={key: tuple(filter(None, shards)) for key, shards in twins.items()})


def seconds_saved(source: Source, task: Task, parts: Sequence[Frozen]) -> float:
    """Per element, the time that the cache hides: measured on a few sets, each alone, as `solve` meets them."""
    sets = [_elements(task, record) for record in islice(source, _SETS_TIMED)] if parts and task.cacheable else []
    if not (sets := [one for one in sets if one]):
        return 0.0
    for frozen in parts:
        frozen.compute(sets[0][:1])  # loads the network
    began = time.perf_counter()
    for frozen, one in product(parts, sets):
        frozen.compute(one)
    return (time.perf_counter() - began) / sum(map(len, sets))
