"""A column of Parquet or JSON Lines as items: images held in the rows, or files that they name."""

import base64
import binascii
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from posdiff.core.errors import InputError
from posdiff.io.datasets import PARQUET_ENDINGS, json_rows, no_such_column, parquet_rows
from posdiff.io.images import IMAGE_ENDINGS
from posdiff.io.pack.item import Item
from posdiff.io.pack.pictures import Picture, picture_item
from posdiff.io.text import read_text


class _Spool:
    """A file is read once from start to end, but splits ask for its rows in any order, and memory is too small."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115

    def keep(self, data: bytes) -> Callable[[], bytes]:
        return partial(self._read, self._file.tell(), self._file.write(data))

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


def table_items(
    paths: Sequence[Path], column: str | None, max_side: int | None, skip_bad: bool, encoding: str | None
) -> list[Item]:
    items, uses, spool = [], Counter[str](), _Spool()
    for path in paths:
        is_parquet, key = path.suffix.lower() in PARQUET_ENDINGS, column
        for number, place, row in parquet_rows(path) if is_parquet else json_rows(read_text(path, encoding), path):
            if not isinstance(row, dict):
                raise InputError(f"{place}: expected an object with an image column")
            key = key or _image_column(row, place)
            if key not in row:
                raise no_such_column(place, key, list(row))
            file, data = _file_and_bytes(row[key], place)
            name = file or f"{path.name}:{number}"
            uses[name] += 1
            name += f" ({uses[name]})" if uses[name] > 1 else ""
            source = path.parent / file.replace("\\", "/") if file and not data else Picture(place, spool.keep(data))
            items.append(picture_item(source, name, max_side, skip_bad))
    return items


def _is_image(value: Any) -> bool:
    if isinstance(value, str):
        return value.rpartition(".")[2].lower() in IMAGE_ENDINGS and "://" not in value
    return isinstance(value, bytes) or (isinstance(value, dict) and not {"bytes", "path"}.isdisjoint(value))


def _image_column(row: dict[str, Any], place: str) -> str:
    found = [key for key, value in row.items() if _is_image(value)]
    found = [key for key in found if not isinstance(row[key], str)] or found  # an image, before its file's name
    if len(found) != 1:
        raise InputError(f"{place}: name the column of the images with --column, one of {', '.join(found or row)}")
    return found[0]


def _file_and_bytes(value: Any, place: str) -> tuple[str, bytes]:
    """Either may be empty."""
    if not isinstance(value, dict):
        value = {"path" if isinstance(value, str) else "bytes": value}
    file, data = value.get("path") or "", value.get("bytes") or b""
    try:
        data = base64.b64decode(data, validate=True) if isinstance(data, str) else data
    except (binascii.Error, ValueError) as error:
        raise InputError(f"{place}: in JSON, an image's bytes are base64") from error
    if not isinstance(file, str) or not isinstance(data, bytes):
        raise InputError(f"{place}: that column holds neither images nor their files' names")
    return file, data
