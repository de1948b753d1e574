"""From what a user names (folders, brace patterns, globs, URLs) to a list of shards."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np
from braceexpand import braceexpand

from posdiff.core.errors import InputError, lacks_its_secret, without_secrets
from posdiff.core.sets import Ints
from posdiff.core.task import Record
from posdiff.io import bundled
from posdiff.io.console import tracked
from posdiff.io.fetch import fetch, inside, is_local, is_url, split_query
from posdiff.io.images import IMAGE_KEY
from posdiff.io.index import ENDING as INDEX_ENDING
from posdiff.io.records import check_size, describe_shard, read_shard, sample_readers
from posdiff.io.remote import matching
from posdiff.io.shards import MANIFEST, Shard, parse_manifest

CACHED = "__cached__"  # a record's field for frozen features, by key
_ENDINGS = (".tar", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class Source:
    shards: tuple[Shard, ...]
    features: Mapping[str, tuple[Shard, ...]] = field(default_factory=dict)  # twins of `shards`, by key
    task: str | None = None  # that a manifest names
    image_key: str | None = None
    named: tuple[int, ...] = ()  # how many of the shards each of the user's names stands for

    @cached_property
    def sizes(self) -> Ints:
        return np.array([shard.samples for shard in self.shards], np.int64)

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def first(self, samples: int | None) -> "Source":
        """The shards that hold the first so many samples. Call it before attaching features."""
        starts = accumulate((shard.samples for shard in self.shards), initial=0)
        kept = sum(samples is None or start < samples for start in starts)
        return replace(self, shards=self.shards[:kept], features={})

    def by_name(self) -> "list[Source]":
        spans = [slice(*ends) for ends in pairwise(accumulate(self.named, initial=0))]
        return [
            replace(self, shards=self.shards[span], features={key: twins[span] for key, twins in self.features.items()})
            for span in spans
        ]

    def read(self, number: int) -> Iterator[Record]:
        return map(self._joined, *(read_shard(shards[number]) for shards in (self.shards, *self.features.values())))

    def readers(self, number: int, run: range) -> list[Callable[[], Record]]:
        """As `sample_readers`."""
        in_step = zip(
            *(sample_readers(shards[number], run) for shards in (self.shards, *self.features.values())), strict=True
        )
        return [lambda reads=reads: self._joined(*(read() for read in reads)) for reads in in_step]  # type: ignore[misc]

    def _joined(self, record: Record, *twins: Record) -> Record:
        features = {key: twin["safetensors"] for key, twin in zip(self.features, twins, strict=True)}
        return record | {CACHED: features, IMAGE_KEY: self.image_key}

    def __iter__(self) -> Iterator[Record]:
        for number in range(len(self.shards)):
            yield from self.read(number)


def open_source(
    names: str | Sequence[str], task: str | None, allow_pipe: bool = False, image_key: str | None = None
) -> Source:
    names = [names] if isinstance(names, str) else names

    tasks = []

    @cache
    def manifest(folder: str) -> list[Shard]:
        with fetch(inside(folder, MANIFEST)) as file:
            packed_for, shards = parse_manifest(file.read(), folder)
        if task is not None and packed_for != task:
            raise InputError(f"{folder} was packed for the task '{packed_for}', not '{task}'")
        tasks.append(packed_for)
        return shards

    def describe(location: str) -> list[Shard | str]:
        """Shards that a manifest knows, and the locations of those that none does."""
        address, query = split_query(location)
        folder, _, name = address.rpartition("/")
        if name == MANIFEST:
            return [*manifest(folder + query)]
        if is_local(location) and os.path.isfile(f"{folder}/{MANIFEST}"):
            return [next((shard for shard in manifest(folder) if shard.location == location), location)]
        return [location]

    by_name = [[entry for location in _locations(name, allow_pipe) for entry in describe(location)] for name in names]
    entries = [entry for of_name in by_name for entry in of_name]
    unknown = [entry for entry in entries if isinstance(entry, str)]
    with ThreadPool(8) as pool:  # unlike an executor, it is not waited for after Ctrl-C
        indexed = dict(
            zip(unknown, tracked(pool.imap(describe_shard, unknown), "indexing shards", len(unknown)), strict=True)
        )
    shards = tuple(indexed[entry] if isinstance(entry, str) else entry for entry in entries)
    source = Source(shards, task=next(iter(tasks), None), image_key=image_key, named=tuple(map(len, by_name)))
    for shard in source.shards:
        if is_local(shard.location):
            with fetch(shard.location) as file:
                check_size(shard, file.seek(0, os.SEEK_END))
    for name, part in zip(names, source.by_name(), strict=True):
        if len(part) == 0:
            raise InputError(f"{without_secrets(name)} holds no samples")
    return source


def _locations(name: str, allow_pipe: bool) -> list[str]:
    if name.startswith(bundled.PREFIX):
        name = str(bundled.shards(name.removeprefix(bundled.PREFIX)))
    shown = without_secrets(name)
    if lacks_its_secret(name):
        raise InputError(f"{shown} was stored without its password, signature or command; give it again in full")
    if name.startswith("pipe:") and not allow_pipe:
        raise InputError(f"{shown!r} would run a shell command; allow it with data.allow_pipe=true or --allow-pipe")
    try:
        expanded = [name] if os.path.exists(name) else list(braceexpand(name, escape=False))
    except ValueError as error:
        raise InputError(f"the braces in {shown!r} do not match") from error
    if is_url(name):
        return [location for url in expanded for location in _remote_files(url)]
    if not is_local(name):
        return expanded
    locations = []
    for pattern in map(os.path.expanduser, expanded):
        paths = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not paths:
            raise InputError(f"{pattern} does not exist; `posdiff pack` makes shards")
        if len(paths) > 1:
            paths = [path for path in paths if os.path.basename(path) != MANIFEST and not path.endswith(INDEX_ENDING)]
        locations += [str(file) for path in paths for file in _files(Path(path).absolute())]
    return locations


def _remote_files(url: str) -> list[str]:
    on_the_web, whole = url.startswith(("http://", "https://")), split_query(url)[0].endswith((*_ENDINGS, MANIFEST))
    is_pattern = not on_the_web and glob.has_magic(url)
    if whole and not is_pattern:
        return [url]
    if on_the_web:
        return [inside(url, MANIFEST)]
    files = matching(url if is_pattern else inside(url, "*"))
    manifests = [file for file in files if file.endswith(f"/{MANIFEST}") and not is_pattern]
    if not (found := manifests or [file for file in files if file.endswith(_ENDINGS)]):
        raise InputError(f"{url} holds no shards, or does not exist")
    return found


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
