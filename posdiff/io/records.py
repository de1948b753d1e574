"""Records out of shards. Fields stay bytes: WebDataset's decoder would unpickle some of them."""

import hashlib
import os
import tarfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_RECORD_BYTES, check_limit
from posdiff.core.task import Record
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
        _check_structure(file, location)
        digest = _digest(file)
        return Shard(location, sum(1 for _ in _records(file, location)), os.fstat(file.fileno()).st_size, digest)


def _digest(file: IO[bytes]) -> str:
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest


def _check_structure(file: IO[bytes], location: str) -> None:
    """tarfile takes a broken header for the end, so look for the real end marker."""
    try:
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                check_limit(member.size, MAX_RECORD_BYTES, f"bytes in {member.name} of {location}")
            archive.fileobj.seek(archive.offset)
            whole = archive.fileobj.read(2 * tarfile.BLOCKSIZE) == bytes(2 * tarfile.BLOCKSIZE)
    except (tarfile.TarError, EOFError, OSError):
        whole = False
    if not whole:
        raise InputError(f"the shard {location} is damaged: it is cut short, or is not a whole tar file")


def _records(file: IO[bytes], location: str) -> Iterator[Record]:
    from webdataset.tariterators import group_by_keys, tar_file_expander

    members = tar_file_expander(
        [{"url": location, "stream": file}], select_files=lambda name: not PurePosixPath(name).name.startswith(".")
    )
    try:
        yield from group_by_keys(members)
    except (tarfile.TarError, ValueError, OSError) as error:
        raise InputError(f"the shard {location} is damaged: {first_line(error)}") from error
