"""The unit of packing: a shard's worth of items, which one process writes. Its files are named for its content, so a
later run finds what is done.
"""

import hashlib
import json
import pickle
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from posdiff.core.task import Record
from posdiff.io import index
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.shards import Shard, write_shard
from posdiff.io.staging import staged, write_text

_SHARD_BYTES = 128 * 2**20


class Receipt(BaseModel):
    shards: list[Shard] = []  # several, if their items are large
    dropped: Counter[str] = Counter()
    warnings: list[str] = []
    fingerprints: list[str] = []


class Job(NamedTuple):
    first: int  # the number of its first item in the split
    items: Sequence[Item]

    @property
    def name(self) -> str:
        files = [
            (file.stat().st_size, file.stat().st_mtime_ns)
            for item in self.items
            for file in item.files
            if file.exists()
        ]
        return hashlib.sha256(pickle.dumps((self, files))).hexdigest()[:32]


def receipt_of(name: str, folder: Path) -> Receipt | None:
    with suppress(OSError, ValueError):
        receipt = Receipt.model_validate(json.loads((folder / f"{name}.json").read_bytes()))
        files = [folder / (shard.location + ending) for shard in receipt.shards for ending in ("", index.ENDING)]
        return receipt if all(map(Path.exists, files)) else None
    return None


def run(job: Job, name: str, folder: Path, threads: int) -> None:
    receipt = Receipt()
    records = _records(job, receipt, threads)
    for first in records:
        path = folder / f"{name}-{len(receipt.shards)}.tar"
        with staged(path) as staging:
            shard = write_shard(staging, _up_to_the_size(first, records))._replace(location=path.name)
        with path.open("rb") as tar:
            samples = index.samples_in(tar, path.name)
        index.write_index(folder / (path.name + index.ENDING), index.Index(shard.sha256, False, samples))
        receipt.shards.append(shard)
    write_text(folder / f"{name}.json", json.dumps(receipt.model_dump()))


def _up_to_the_size(first: Record, records: Iterator[Record]) -> Iterator[Record]:
    yield first
    size = sum(map(len, first.values()))
    while size < _SHARD_BYTES and (record := next(records, None)):
        size += sum(map(len, record.values()))
        yield record


def _records(job: Job, receipt: Receipt, threads: int) -> Iterator[Record]:
    for number, (item, loading) in enumerate(zip(job.items, _load_ahead(job.items, threads), strict=True), job.first):
        try:
            content = loading.result()
        except Dropped as reason:
            receipt.dropped[reason.args[0]] += 1
            receipt.warnings += reason.args[1:]
            continue
        receipt.fingerprints.append(content.fingerprint)
        described = {"name": item.name, "group": item.group, "fingerprint": content.fingerprint, **content.metadata}
        # Numbers as keys, because a dot in a key would split the sample.
        yield {"__key__": f"{number:09d}", "json": json.dumps(described).encode(), **content.fields}


def _load_ahead(items: Sequence[Item], threads: int) -> Iterator[Future[Content]]:
    """For when there are fewer jobs than cores. Decoding and hashing release the GIL."""
    waiting = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        window = deque(pool.submit(item.load) for item in islice(waiting, 4 * threads))
        while window:
            yield window.popleft()
            window.extend(pool.submit(item.load) for item in islice(waiting, 1))
