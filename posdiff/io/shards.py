"""The shard format: WebDataset tar files, and a manifest that says what each must hold."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, PlainSerializer, ValidationError

from posdiff.core.errors import InputError
from posdiff.core.task import Record
from posdiff.io.fetch import inside
from posdiff.io.text import parse_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class Shard(NamedTuple):
    location: str
    samples: int
    bytes: int
    sha256: str
    has_index: bool = False  # beside it


def write_shard(path: Path, records: Iterable[Record]) -> Shard:
    import webdataset

    samples = 0
    with path.open("wb") as file, webdataset.TarWriter(file, encoder=False, mtime=0) as writer:
        for record in records:
            writer.write(record)
            samples += 1
    with path.open("rb") as written:
        return Shard(path.name, samples, path.stat().st_size, hashlib.file_digest(written, "sha256").hexdigest())


class _Versioned(BaseModel):
    format_version: int


class _Manifest(_Versioned):
    task: str
    samples: int = 0
    dropped: Mapping[str, int] = {}
    shards: Sequence[
        Annotated[Shard, PlainSerializer(lambda shard: dict(zip(Shard._fields[:-1], shard, strict=False)))]
    ]
    indexed: bool = False


def write_manifest(folder: Path, task: str, shards: Sequence[Shard], dropped: Mapping[str, int]) -> None:
    samples = sum(shard.samples for shard in shards)
    manifest = _Manifest(
        format_version=FORMAT_VERSION, task=task, samples=samples, dropped=dropped, shards=shards, indexed=True
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def parse_manifest(data: bytes, folder: str) -> tuple[str, list[Shard]]:
    """The task, and the shards as they lie in `folder`, a path or a URL."""
    name = inside(folder, MANIFEST)
    fields = parse_json(data, name)
    try:
        if (version := _Versioned.model_validate(fields).format_version) > FORMAT_VERSION:
            raise InputError(f"{name} has format version {version}, from a newer posdiff; please upgrade")
        manifest = _Manifest.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{name} is not a posdiff manifest") from error
    for shard in manifest.shards:
        if Path(shard.location).name != shard.location or not shard.sha256.isalnum() or shard.samples < 0:
            raise InputError(f"{name} has a bad entry for {shard.location!r}")
    return manifest.task, [
        shard._replace(location=inside(folder, shard.location), has_index=manifest.indexed) for shard in manifest.shards
    ]


def metadata(record: Record) -> dict[str, Any]:
    """A record's "json" field. Other tools' shards may have none, or put anything there."""
    try:
        fields = json.loads(record.get("json", b"{}"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def name_of(record: Record) -> str:
    return str(metadata(record).get("name", record["__key__"]))
