"""Records out of shards. Fields stay bytes: WebDataset's decoder would unpickle some of them."""

import hashlib
import json
import os
import tarfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from posdiff.core.errors import InputError, first_line, without_secrets
from posdiff.core.task import Record
from posdiff.io import archive, pulse
from posdiff.io.fetch import fetch, fetch_with_version, is_local, version_of
from posdiff.io.index import Index, Sample, cache_index, known_index, samples_in
from posdiff.io.shards import Shard
from posdiff.io.staging import cache_folder, write_text


def _damaged(location: str, cause: str) -> InputError:
    return InputError(f"the shard {without_secrets(location)} is damaged: {cause}")


@contextmanager
def _blaming(location: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (tarfile.TarError, zlib.error, ValueError, OSError, EOFError) as error:
        raise _damaged(location, first_line(error).rstrip(":")) from error


def check_size(shard: Shard, size: int) -> None:
    if size != shard.bytes:
        raise _damaged(shard.location, f"it has {size:,} bytes, not {shard.bytes:,}")


def indexed(file: IO[bytes], location: str) -> tuple[Shard, Index, IO[bytes]]:
    """What a manifest would say of a shard, its index, and its plain tar, which the caller closes."""
    with _blaming(location):
        size, sha256 = os.fstat(file.fileno()).st_size, hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        tar = archive.uncompressed(file)
        index = Index(sha256, tar is not file, samples_in(tar, without_secrets(location)))
    if index.compressed:
        file.close()
    return Shard(location, len(index.samples), size, sha256), index, tar


def _whole(shard: Shard) -> tuple[Index, IO[bytes]]:
    """A tar that is cut or altered often reads without complaint, so its checksum counts."""
    found, index, tar = indexed(fetch(shard.location), shard.location)
    check_size(shard, found.bytes)
    if found.sha256 != shard.sha256:
        raise _damaged(shard.location, "its checksum has changed")
    if found.samples != shard.samples:
        raise InputError(
            f"the shard {without_secrets(shard.location)} holds {found.samples} samples, not {shard.samples}"
        )
    return index, tar


def _record(tar: IO[bytes], location: str, sample: Sample) -> Record:
    from webdataset.tariterators import group_by_keys

    files = []
    with _blaming(location):
        for name, offset, size, crc32 in sample.fields:
            tar.seek(offset)
            if zlib.crc32(data := tar.read(size)) != crc32:
                raise _damaged(location, f"the checksum of its sample {sample.key!r} has changed")
            files.append({"fname": name, "data": data, "__url__": without_secrets(location)})
        pulse.beat()
        return next(group_by_keys(files, keys=lambda name: (sample.key, name)))


def read_shard(shard: Shard) -> Iterator[Record]:
    index, tar = _whole(shard)
    with tar:
        for sample in index.samples:
            yield _record(tar, shard.location, sample)


def _read_in_place(location: str, sample: Sample) -> Record:
    with fetch(location) as tar:
        return _record(tar, location, sample)


def sample_readers(shard: Shard, run: range) -> list[Callable[[], Record]]:
    """A call for each of these samples. None is in memory until then, and only their bytes are read or downloaded.

    What is compressed, or comes from a command, has to be read from its start.
    """
    index, tar = known_index(shard), None
    if index is None or index.compressed or shard.location.startswith("pipe:"):
        index, tar = _whole(shard)
        cache_index(index)
    samples = index.samples[run.start : run.stop]
    if is_local(shard.location) and not index.compressed:
        if tar:
            tar.close()
        return [partial(_read_in_place, shard.location, sample) for sample in samples]
    if tar is None:
        fields = [field for sample in samples for field in sample.fields]
        span = range(min(field.offset for field in fields), max(field.offset + field.size for field in fields))
        tar = fetch(shard.location, span)
    read = partial(_record, tar, shard.location)
    weakref.finalize(read, tar.close)
    return [lambda sample=sample: read(sample) for sample in samples]  # type: ignore[misc]


def describe_shard(location: str) -> Shard:
    """Of one that has no manifest. It is read once, and known from then on for as long as it stays the same."""
    note = cache_folder() / "indexes" / f"{hashlib.sha256(os.fsencode(without_secrets(location))).hexdigest()}.json"
    with suppress(OSError, ValueError, TypeError):
        version, *described = json.loads(note.read_bytes())
        if version == version_of(location):
            return Shard(location, *described)
    file, version = fetch_with_version(location)
    shard, index, tar = indexed(file, location)
    tar.close()
    cache_index(index)
    if version:
        with suppress(InputError):
            write_text(note, json.dumps([version, *shard[1:]]))
    return shard
