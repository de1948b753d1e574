"""Pretrained models by name or folder."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posdiff.core.errors import InputError, first_line

LOCAL_ENCODER = (
    "encoder.model=FOLDER (or encoder.companion.model, encoder.text.model or encoder.image.model, whichever names it)"
)


@contextmanager
def fetching(model: str, way_out: str = LOCAL_ENCODER) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub, its HTTP client and each library raise their own kinds
        raise InputError(
            f"cannot load the pretrained model '{model}': {first_line(error)}\n"
            f"To use a local copy, add to the command: {way_out}."
        ) from error


def folder_revision(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.iterdir() if path.is_file()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def cache_key(model: str, revision: str, *settings: object) -> str:
    """Readable, and free of the dots that would split a WebDataset key."""
    digest = hashlib.sha256(json.dumps([model, revision, *settings]).encode()).hexdigest()
    return f"{re.sub(r'[^a-z0-9]+', '-', Path(model).name.lower())}-{revision[:8]}-{digest[:12]}"
