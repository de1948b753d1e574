"""Where each sample lies in its tar, and its checksum, so that a few can be read without the rest.

`pack` puts a shard's index beside it. Any other is made on first use, and kept in the cache.
"""

import gzip
import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from pydantic import TypeAdapter

from posdiff.core.errors import InputError
from posdiff.io import archive, pulse
from posdiff.io.fetch import fetch, split_query
from posdiff.io.shards import Shard
from posdiff.io.staging import cache_folder, staged

ENDING = ".idx"


class Field(NamedTuple):
    name: str
    offset: int
    size: int
    crc32: int


class Sample(NamedTuple):
    key: str
    fields: list[Field]


class Index(NamedTuple):
    sha256: str  # of the shard
    compressed: bool  # then the offsets are those of the plain tar
    samples: list[Sample]


_INDEX = TypeAdapter(Index)


def samples_in(tar: IO[bytes], location: str) -> list[Sample]:
    def field(member: archive.Member) -> Field:
        tar.seek(member.offset)
        pulse.beat()
        return Field(keys[member.name][1], member.offset, member.size, zlib.crc32(tar.read(member.size)))

    members = archive.members(tar, location)
    keys = archive.keys_and_fields([member.name for member in members])
    return [Sample(keys[files[0].name][0], list(map(field, files))) for files in archive.by_sample(members, keys)]


def write_index(path: Path, index: Index) -> None:
    with staged(path) as staging:
        staging.write_bytes(gzip.compress(json.dumps(index).encode(), mtime=0))


def _in_cache(sha256: str) -> Path:
    return cache_folder() / "indexes" / f"{sha256}{ENDING}"


def cache_index(index: Index) -> None:
    with suppress(InputError):  # with no cache, it is made again
        write_index(_in_cache(index.sha256), index)


def known_index(shard: Shard) -> Index | None:
    address, query = split_query(shard.location)
    for location in (str(_in_cache(shard.sha256)), *[address + ENDING + query] * shard.has_index):
        with suppress(OSError, EOFError, ValueError, zlib.error), fetch(location) as file:
            index = _INDEX.validate_python(json.loads(gzip.decompress(file.read())))
            if index.sha256 == shard.sha256 and len(index.samples) == shard.samples:
                return index
    return None
