"""A column of Parquet or JSON Lines as items: images held in the rows, or files that they name."""

import base64
import binascii
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from posdiff.core.errors import InputError
from posdiff.io.datasets import JSON_ENDINGS, PARQUET_ENDINGS, json_rows, no_such_column, parquet_rows
from posdiff.io.images import IMAGE_ENDINGS
from posdiff.io.pack.item import Item
from posdiff.io.pack.pictures import MaxSide, Picture, picture_item, picture_items
from posdiff.io.text import text_chunks


def folder_or_table_items(
    sources: Annotated[list[Path], typer.Argument(help="A folder of images, or Parquet or JSON Lines files.")],
    max_side: MaxSide = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Count unreadable or absent images.")] = False,
    column: Annotated[str | None, typer.Option(help="Of the images, in Parquet or JSON Lines.")] = None,
    encoding: str | None = None,
) -> Iterable[Item]:
    """Pictures to cut into puzzles."""
    if all(path.suffix.lower() in (*PARQUET_ENDINGS, *JSON_ENDINGS) and not path.is_dir() for path in sources):
        return _table_items(sources, column, max_side, skip_bad, encoding)
    if len(sources) > 1 or column:
        raise InputError("give one folder of images; or Parquet or JSON Lines files, which --column is for")
    return picture_items(sources[0], max_side, skip_bad)


def _table_items(
    paths: Sequence[Path], column: str | None, max_side: int | None, skip_bad: bool, encoding: str | None
) -> Iterator[Item]:
    for path in paths:
        is_parquet, key = path.suffix.lower() in PARQUET_ENDINGS, column
        for number, place, row in parquet_rows(path) if is_parquet else json_rows(text_chunks(path, encoding), path):
            if not isinstance(row, dict):
                raise InputError(f"{place}: expected an object with an image column")
            key = key or _image_column(row, place)
            if key and key not in row:
                raise no_such_column(place, key, list(row))
            file, data = _file_and_bytes(row[key] if key else None, place)
            source = path.parent / file.replace("\\", "/") if file and not data else Picture(place, data)
            yield picture_item(source, file or f"{path.name}:{number}", max_side, skip_bad)
        if not key:
            raise InputError(f"{path} has no column of images")


def _is_image(value: Any) -> bool:
    if isinstance(value, str):
        return value.rpartition(".")[2].lower() in IMAGE_ENDINGS and "://" not in value
    return isinstance(value, bytes) or (isinstance(value, dict) and not {"bytes", "path"}.isdisjoint(value))


def _image_column(row: dict[str, Any], place: str) -> str | None:
    """None if this row's image may be the null in it, so that a later row must tell."""
    found = [key for key, value in row.items() if _is_image(value)]
    held = [key for key in found if not isinstance(row[key], str)]  # an image, before its file's name
    if not found and None in row.values():
        return None
    found = held or found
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
