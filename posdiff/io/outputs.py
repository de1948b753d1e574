"""Which files a command may replace: empty ones, and those that are still exactly as posdiff wrote them.

The cache keeps a digest of each output. A mark inside the file would survive its owner's edits.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from posdiff.core.errors import InputError
from posdiff.io.staging import cache_folder


def _note(target: Path) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(target.resolve())).hexdigest()


def _digest(target: Path) -> bytes:
    with target.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def remember(target: Path) -> None:
    with suppress(OSError):  # with no cache, replacing it will need --overwrite
        _note(target).parent.mkdir(parents=True, exist_ok=True)
        _note(target).write_bytes(_digest(target))


def check_replaceable(target: Path) -> None:
    with suppress(OSError):
        if not target.exists() or not target.stat().st_size or _note(target).read_bytes() == _digest(target):
            return
    raise InputError(
        f"{target} exists, and is not an earlier output of posdiff; choose another name, or add --overwrite"
    )
