"""For a task with no reader of its own: a file, or a folder of files, is one sample.

A file's ending is its field, as in `gif`. In a folder, a file's name is.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_RECORD_BYTES, check_limit
from posdiff.core.task import Task
from posdiff.io.pack.item import Content, Item


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def read_fields(path: Path) -> dict[str, bytes]:
    try:
        files = {one.name: one for one in _entries(path)} if path.is_dir() else {path.suffix[1:]: path}
        check_limit(sum(file.stat().st_size for file in files.values()), MAX_RECORD_BYTES, f"bytes in {path}")
        return {field.lower(): file.read_bytes() for field, file in files.items()}
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {first_line(error)}") from error


def read_elements(task: Task, path: Path, fields: dict[str, bytes]) -> list[object]:
    try:
        return list(task.sample({"__key__": path.stem, **fields}, np.random.default_rng(0)).given.elements)
    except (InputError, KeyError, OSError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"{path} is no sample of the task '{task.kind}': {cause}") from error


def _load(task: Task, path: Path) -> Content:
    read_elements(task, path, fields := read_fields(path))
    return Content(fields, {}, hashlib.sha256(b"".join(fields.values())).hexdigest())


def file_packer(task: Task) -> Callable[..., Iterator[Item]]:
    def file_items(
        sources: Annotated[list[Path], typer.Argument(help="Files, or folders of samples.")],
    ) -> Iterator[Item]:
        """A sample for each file, and for each entry of a folder."""
        for path in (path for source in sources for path in (_entries(source) if source.is_dir() else [source])):
            yield Item(path.name, partial(_load, task, path), files=tuple(_entries(path) if path.is_dir() else [path]))

    return file_items
