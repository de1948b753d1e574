"""Records out of shards. Fields stay bytes: WebDataset's decoder would unpickle some of them."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO

from posdiff.core.errors import InputError, first_line
from posdiff.core.task import Record
from posdiff.io import archive
from posdiff.io.fetch import fetch, is_local
from posdiff.io.shards import Shard

_verified: set[tuple[Shard, int]] = set()  # with the time of last change


def read_shard(shard: Shard) -> Iterator[Record]:
    """A tar that is cut or altered often reads without complaint, so its checksum comes first."""
    with fetch(shard.location) as file:
        state = (shard, os.fstat(file.fileno()).st_ctime_ns)
        if state not in _verified:
            check_size(shard, os.fstat(file.fileno()).st_size)
            if _digest(file) != shard.sha256:
                raise InputError(f"the shard {shard.location} is damaged: its checksum has changed")
            if is_local(shard.location):
                _verified.add(state)
        count = 0
        for record in _records(file, shard.location):
            count += 1
            yield record
        if count != shard.samples:
            raise InputError(f"the shard {shard.location} holds {count} samples, not {shard.samples}")


def check_size(shard: Shard, size: int) -> None:
    if size != shard.bytes:
        raise InputError(f"the shard {shard.location} is damaged: it has {size:,} bytes, not {shard.bytes:,}")


def index_shard(location: str) -> Shard:
    """What a manifest would say of a shard that has none."""
    with fetch(location) as file:
        return Shard(location, sum(1 for _ in _records(file, location)), os.fstat(file.fileno()).st_size, _digest(file))


def _digest(file: IO[bytes]) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _records(file: IO[bytes], location: str) -> Iterator[Record]:
    from webdataset.tariterators import group_by_keys

    def contents(tar: IO[bytes], member: archive.Member) -> dict[str, object]:
        tar.seek(member.offset)
        return {"fname": member.name, "data": tar.read(member.size), "__url__": location}

    try:
        with archive.uncompressed(file) as tar:
            members = archive.members(tar, location)
            keys = archive.keys_and_fields([member.name for member in members])
            for sample in archive.by_sample(members, keys):
                yield from group_by_keys((contents(tar, member) for member in sample), keys=keys.get)
    except InputError:
        raise
    except (tarfile.TarError, zlib.error, ValueError, OSError, EOFError) as error:
        raise InputError(f"the shard {location} is damaged: {first_line(error).rstrip(':')}") from error
