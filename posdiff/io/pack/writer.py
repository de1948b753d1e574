"""Writes items as shards: in parallel, reproducibly, and whole or not at all."""

import json
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from os import cpu_count
from pathlib import Path

from posdiff.core.errors import InputError
from posdiff.core.task import Record
from posdiff.io.console import tracked
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.shards import Shard, write_manifest, write_shard
from posdiff.io.staging import check_free, staged

SHARD_SAMPLES = 500
_SHARD_BYTES = 128 * 2**20


@dataclass
class Packed:
    samples: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    fingerprints: set[str] = field(default_factory=set)


def write_splits(
    splits: Mapping[str, Sequence[Item]], out: Path, task: str, shard_samples: int = SHARD_SAMPLES
) -> dict[str, Packed]:
    """Each split goes into the folder of its name below `out`; the split "" into `out` itself."""
    check_free(out)
    results = {}
    with staged(out) as staging:
        for split, items in splits.items():
            folder = staging / split
            folder.mkdir(parents=True)
            results[split] = packed = Packed()
            records, shards = _records(items, packed, f"packing {split}".strip()), list[Shard]()
            for first in records:
                shards.append(
                    write_shard(folder / f"shard-{len(shards):06d}.tar", _fill(first, records, shard_samples))
                )
            if not shards:
                reasons = "".join(f"; dropped {count}: {reason}" for reason, count in packed.dropped.items())
                raise InputError(f"{f'the split {split!r}' if split else 'the input'} has no usable samples{reasons}")
            write_manifest(folder, task, shards, dict(packed.dropped))
    return results


def _fill(first: Record, records: Iterator[Record], samples: int) -> Iterator[Record]:
    yield first
    size = sum(map(len, first.values()))
    for _ in range(samples - 1):
        if size >= _SHARD_BYTES or (record := next(records, None)) is None:
            return
        size += sum(map(len, record.values()))
        yield record


def _records(items: Sequence[Item], packed: Packed, label: str) -> Iterator[Record]:
    for item, loading in zip(items, tracked(_load_ahead(items), label, len(items)), strict=True):
        try:
            content = loading.result()
        except Dropped as reason:
            packed.dropped[str(reason)] += 1
            continue
        described = {"name": item.name, "group": item.group, "fingerprint": content.fingerprint, **content.metadata}
        # Numbers as keys, because a dot in a key would split the sample.
        record = {"__key__": f"{packed.samples:09d}", "json": json.dumps(described).encode(), **content.fields}
        packed.samples += 1
        packed.fingerprints.add(content.fingerprint)
        yield record


def _load_ahead(items: Sequence[Item]) -> Iterator[Future[Content]]:
    """Threads suffice: decoding and hashing release the GIL. The window keeps memory flat."""
    threads, waiting = min(cpu_count() or 1, 32), iter(items)
    with ThreadPoolExecutor(threads) as pool:
        window = deque(pool.submit(item.load) for item in islice(waiting, 4 * threads))
        while window:
            yield window.popleft()
            window.extend(pool.submit(item.load) for item in islice(waiting, 1))
