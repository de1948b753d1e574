"""safetensors files with a versioned, checksummed header: what model files and checkpoints share.

Large contents go into parts beside the file, which then only lists them. A part has its checksum in its name, so new
parts never replace those that the file still lists.
"""

from __future__ import annotations

import glob
import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import safetensors

from posdiff.core.errors import InputError, first_line
from posdiff.io import pulse
from posdiff.io.staging import staged

if TYPE_CHECKING:  # a method without weights needs no torch
    from torch import Tensor

T = TypeVar("T")

FORMAT_VERSION = 2
LARGEST_FILE = 2**29  # bytes
_NAMED_DIGITS = 8  # of a checksum


class DamagedFile(InputError):
    """Unlike a file from a newer version, this one may be passed over for an older copy."""


def _checksum(tensors: Mapping[str, Tensor], header: Mapping[str, str]) -> str:
    import torch

    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
        pulse.beat()
    return digest.hexdigest()


def write_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], fields: Mapping[str, Any], largest_file: int = LARGEST_FILE
) -> None:
    """Takes each tensor once, in the order of their names, and holds only those of one file."""
    parts: dict[str, list[str]] = {}  # by checksum, the names in it
    held: dict[str, Tensor] = {}

    def write_part() -> None:
        checksum = _checksum(held, _header(kind, {}))
        _write(_part_path(path, len(parts), checksum), held, _header(kind, {}) | {"sha256": checksum})
        parts[checksum] = list(held)
        held.clear()

    try:
        for name in sorted(tensors):
            tensor = tensors[name].detach().to("cpu", copy=True).contiguous()
            if held and sum(one.nbytes for one in (*held.values(), tensor)) > largest_file:
                write_part()
            held[name] = tensor
        if parts:
            write_part()
        header = _header(kind, {**fields, "parts": parts} if parts else fields)
        _write(path, held, header | {"sha256": _checksum(held, header)})
    finally:
        _remove_unlisted_parts(path, kind)


def _header(kind: str, fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: json.dumps(value) for name, value in fields.items()} | {
        "format": kind,
        "format_version": str(FORMAT_VERSION),
    }


def _write(path: Path, tensors: dict[str, Tensor], header: dict[str, str]) -> None:
    import safetensors.torch

    with staged(path) as staging:
        staging.write_bytes(safetensors.torch.save(tensors, header))


def _part_path(path: Path, index: int, checksum: str) -> Path:
    return path.with_name(f"{path.stem}-{index + 1:05d}-{checksum[:_NAMED_DIGITS]}.safetensors")


def parts_of(path: Path, kind: str) -> dict[Path, list[str]]:
    """Each part, with the names in it."""
    listed = read_fields(path, kind).get("parts", {})
    if not all(map(str.isalnum, listed)):
        raise DamagedFile(f"{path} is damaged: it lists a part that cannot be one")
    return {_part_path(path, index, checksum): names for index, (checksum, names) in enumerate(listed.items())}


def _remove_unlisted_parts(path: Path, kind: str) -> None:
    with suppress(InputError, OSError):
        listed = parts_of(path, kind) if path.exists() else {}
        pattern = f"{glob.escape(path.stem)}-{'[0-9]' * 5}-{'[0-9a-f]' * _NAMED_DIGITS}.safetensors"
        for part in set(path.parent.glob(pattern)).difference(listed):
            part.unlink()


def copy_tensors(source: Path, target: Path, kind: str) -> None:
    for index, checksum in enumerate(read_fields(source, kind).get("parts", {})):
        with staged(_part_path(target, index, checksum)) as staging:
            shutil.copyfile(_part_path(source, index, checksum), staging)
    with staged(target) as staging:
        shutil.copyfile(source, staging)
    _remove_unlisted_parts(target, kind)


@contextmanager
def _opened(path: Path, kind: str, framework: str) -> Iterator[tuple[Any, dict[str, str]]]:
    try:
        with safetensors.safe_open(path, framework) as file:
            header = dict(file.metadata() or {})
            version = header.get("format_version", "")
            if header.get("format") != kind or not version.isdecimal():
                raise DamagedFile(f"{path} is not a {kind}")
            if int(version) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}, from a newer posdiff; please upgrade")
            yield file, header
    except (safetensors.SafetensorError, OSError, json.JSONDecodeError) as error:
        raise DamagedFile(f"{path} is damaged, or is not a {kind}: {first_line(error)}") from error


def _fields(header: Mapping[str, str]) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in header.items() if not name.startswith(("format", "sha256"))}


def read_fields(path: Path, kind: str) -> dict[str, Any]:
    """Not yet held against the checksum."""
    with _opened(path, kind, "numpy") as (_, header):
        return _fields(header)


def read_tensors(path: Path, kind: str) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
    """Parts are read, and checked, only when their tensors are asked for."""
    with _opened(path, kind, "pt") as (file, header):
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if header.pop("sha256", None) != _checksum(tensors, header):
        raise DamagedFile(f"{path} is damaged: its checksum does not match")
    fields = _fields(header)
    return _InParts(parts_of(path, kind), kind) if fields.pop("parts", None) else tensors, fields


class _InParts(Mapping[str, "Tensor"]):
    """Holds one part at a time, so go through it in the order of the names."""

    def __init__(self, parts: Mapping[Path, list[str]], kind: str) -> None:
        self.kind, self.paths = kind, {name: path for path, names in parts.items() for name in names}
        self.held: Mapping[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.held:
            path, self.held = self.paths[name], {}
            self.held = read_tensors(path, self.kind)[0]
            if name not in self.held:
                raise DamagedFile(f"{path} is damaged: it lacks {name}")
        return self.held[name]

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def prefixed(prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    return {
        name.removeprefix(f"{prefix}/"): tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")
    }
