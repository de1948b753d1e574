"""From what a user names (folders, brace patterns, globs, URLs) to a list of shards."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path

from braceexpand import braceexpand

from posdiff.core.errors import InputError
from posdiff.core.task import Record
from posdiff.io import bundled
from posdiff.io.console import tracked
from posdiff.io.fetch import fetch, is_local, is_url
from posdiff.io.records import check_size, index_shard, read_shard
from posdiff.io.shards import MANIFEST, Shard, parse_manifest

CACHED = "__cached__"  # a record's field for frozen features, by key
_ENDINGS = (".tar", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class Source:
    shards: tuple[Shard, ...]
    features: Mapping[str, tuple[Shard, ...]] = field(default_factory=dict)  # twins of `shards`, by key
    task: str | None = None  # that a manifest names

    def __len__(self) -> int:
        return sum(shard.samples for shard in self.shards)

    def first(self, samples: int | None) -> "Source":
        """The shards that hold the first so many samples. Call it before attaching features."""
        starts = accumulate((shard.samples for shard in self.shards), initial=0)
        kept = sum(samples is None or start < samples for start in starts)
        return Source(self.shards[:kept], task=self.task)

    def read(self, index: int) -> Iterator[Record]:
        twins = [read_shard(shards[index]) for shards in self.features.values()]
        for record, *cached in zip(read_shard(self.shards[index]), *twins, strict=True):
            yield record | {CACHED: {key: twin["safetensors"] for key, twin in zip(self.features, cached, strict=True)}}

    def __iter__(self) -> Iterator[Record]:
        for index in range(len(self.shards)):
            yield from self.read(index)


def open_source(names: str | Sequence[str], task: str | None, allow_pipe: bool = False) -> Source:
    names = [names] if isinstance(names, str) else names

    tasks = []

    @cache
    def manifest(folder: str) -> list[Shard]:
        with fetch(f"{folder}/{MANIFEST}") as file:
            packed_for, shards = parse_manifest(file.read(), folder)
        if task is not None and packed_for != task:
            raise InputError(f"{folder} was packed for the task '{packed_for}', not '{task}'")
        tasks.append(packed_for)
        return shards

    def describe(location: str) -> list[Shard | str]:
        """Shards that a manifest knows, and the locations of those that none does."""
        folder, _, name = location.rpartition("/")
        if name == MANIFEST:
            return [*manifest(folder)]
        if is_local(location) and os.path.isfile(f"{folder}/{MANIFEST}"):
            return [next((shard for shard in manifest(folder) if shard.location == location), location)]
        return [location]

    entries = [entry for name in names for location in _locations(name, allow_pipe) for entry in describe(location)]
    unknown = [entry for entry in entries if isinstance(entry, str)]
    with ThreadPoolExecutor(8) as pool:
        indexed = dict(
            zip(unknown, tracked(pool.map(index_shard, unknown), "indexing shards", len(unknown)), strict=True)
        )
    shards = tuple(indexed[entry] if isinstance(entry, str) else entry for entry in entries)
    source = Source(shards, task=next(iter(tasks), None))
    for shard in source.shards:
        if is_local(shard.location):
            with fetch(shard.location) as file:
                check_size(shard, file.seek(0, os.SEEK_END))
    if len(source) == 0:
        raise InputError(f"{', '.join(names)} holds no samples")
    return source


def _locations(name: str, allow_pipe: bool) -> list[str]:
    if name.startswith(bundled.PREFIX):
        name = str(bundled.shards(name.removeprefix(bundled.PREFIX)))
    if name.startswith("pipe:") and not allow_pipe:
        raise InputError(f"{name!r} would run a shell command; allow it with data.allow_pipe=true or --allow-pipe")
    try:
        expanded = [name] if os.path.exists(name) else list(braceexpand(name, escape=False))
    except ValueError as error:
        raise InputError(f"the braces in {name!r} do not match") from error
    if is_url(name):
        whole = (*_ENDINGS, MANIFEST)
        return [url if url.partition("?")[0].endswith(whole) else f"{url.rstrip('/')}/{MANIFEST}" for url in expanded]
    if not is_local(name):
        return expanded
    locations = []
    for pattern in map(os.path.expanduser, expanded):
        paths = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not paths:
            raise InputError(f"{pattern} does not exist; `posdiff pack` makes shards")
        if len(paths) > 1:
            paths = [path for path in paths if os.path.basename(path) != MANIFEST]
        locations += [str(file) for path in paths for file in _files(Path(path).absolute())]
    return locations


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / MANIFEST).is_file():
        return [path / MANIFEST]
    if tars := sorted(file for file in path.iterdir() if file.name.endswith(_ENDINGS) and file.name[0] != "."):
        return tars
    if splits := sorted(str(manifest.parent) for manifest in path.glob(f"*/{MANIFEST}")):
        raise InputError(f"{path} holds several sets of shards; name one of {', '.join(splits)}")
    raise InputError(f"{path} holds no shards; `posdiff pack` makes them")
