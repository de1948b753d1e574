"""The shard format: WebDataset tar files, and a manifest that says what each must hold."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.data.text_files import parse_json
from posdiff.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Record = dict[str, Any]  # a WebDataset sample: "__key__", and the bytes of each field


class Shard(NamedTuple):
    location: str
    samples: int
    bytes: int
    sha256: str


def write_shard(path: Path, records: Iterable[Record]) -> Shard:
    import webdataset

    samples = 0
    with path.open("wb") as file, webdataset.TarWriter(file, encoder=False, mtime=0) as writer:
        for record in records:
            writer.write(record)
            samples += 1
    with path.open("rb") as written:
        return Shard(path.name, samples, path.stat().st_size, hashlib.file_digest(written, "sha256").hexdigest())


def write_manifest(folder: Path, task: str, shards: Sequence[Shard], dropped: Mapping[str, int]) -> None:
    manifest = {
        "format_version": FORMAT_VERSION,
        "task": task,
        "samples": sum(shard.samples for shard in shards),
        "dropped": dropped,
        "shards": [shard._asdict() for shard in shards],
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def parse_manifest(data: bytes, folder: str) -> tuple[str, list[Shard]]:
    """The task, and the shards as they lie in `folder`, a path or a URL."""
    name = f"{folder}/{MANIFEST}"
    manifest = parse_json(data, name)
    try:
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{name} has format version {version}, from a newer posdiff; please upgrade")
        shards = [
            Shard(str(entry["location"]), int(entry["samples"]), int(entry["bytes"]), str(entry["sha256"]))
            for entry in manifest["shards"]
        ]
        task = str(manifest["task"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a posdiff manifest") from error
    for shard in shards:
        if Path(shard.location).name != shard.location or not shard.sha256.isalnum() or shard.samples < 0:
            raise InputError(f"{name} has a bad entry for {shard.location!r}")
    return task, [shard._replace(location=f"{folder}/{shard.location}") for shard in shards]


def metadata(record: Record) -> dict[str, Any]:
    """A record's "json" field. Other tools' shards may have none, or put anything there."""
    try:
        fields = json.loads(record.get("json", b"{}"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def name_of(record: Record) -> str:
    return str(metadata(record).get("name", record["__key__"]))
