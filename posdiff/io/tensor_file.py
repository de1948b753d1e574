"""safetensors files with a versioned, checksummed header: what model files and checkpoints share."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors

from posdiff.core.errors import InputError, first_line
from posdiff.io.staging import staged

if TYPE_CHECKING:  # a method without weights needs no torch
    from torch import Tensor

FORMAT_VERSION = 1


class DamagedFile(InputError):
    """Unlike a file from a newer version, this one may be passed over for an older copy."""


def _checksum(tensors: Mapping[str, Tensor], header: Mapping[str, str]) -> str:
    import torch

    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], fields: Mapping[str, Any]) -> None:
    import safetensors.torch

    tensors = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    header = {name: json.dumps(value) for name, value in fields.items()}
    header |= {"format": kind, "format_version": str(FORMAT_VERSION)}
    with staged(path) as staging:
        staging.write_bytes(safetensors.torch.save(tensors, header | {"sha256": _checksum(tensors, header)}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = dict(file.metadata() or {})
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFile(f"{path} is damaged, or is not a {kind}: {first_line(error)}") from error
    version = header.get("format_version", "")
    if header.get("format") != kind or not version.isdecimal():
        raise DamagedFile(f"{path} is not a {kind}")
    if int(version) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer posdiff; please upgrade")
    if header.pop("sha256", None) != _checksum(tensors, header):
        raise DamagedFile(f"{path} is damaged: its checksum does not match")
    return tensors, {name: json.loads(value) for name, value in header.items() if not name.startswith("format")}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix(f"{prefix}/"): tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")
    }
