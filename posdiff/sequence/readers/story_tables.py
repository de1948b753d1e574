"""Tables with a row for each element: its story, and a picture, a caption or both."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

from posdiff.core.errors import InputError
from posdiff.io.datasets import JSON_ENDINGS, PARQUET_ENDINGS, Rows, json_rows, parquet_rows
from posdiff.io.pack.pictures import Picture
from posdiff.io.tables import Header, column_name, possible_headers, table_rows
from posdiff.io.text import read_text, text_chunks
from posdiff.sequence.readers.picture_rows import COLUMNS

Entry = tuple[Path | Picture | None, str | None]

_COLUMNS = COLUMNS | {"place": re.compile(r"page|position|order|index|step")}


def table_stories(path: Path, images: Path, encoding: str | None) -> Iterator[tuple[str, list[Entry]]]:
    """Elements follow a column of places if there is one, and otherwise the rows."""
    stories, last = defaultdict[str, list[tuple[float, Entry]]](list), ""
    for number, where, row in _rows(path, encoding):
        cells = _by_role(row, where)
        name = normalize("NFKC", str(cells["story"])).strip()
        if name != last and name.casefold().rstrip(".") == last.casefold().rstrip("."):
            raise InputError(
                f"{where}: is the story {name!r} the same as {last!r} above it? Spell them alike, or apart"
            )
        try:
            place = float(cells.get("place", number))
        except (TypeError, ValueError) as error:
            raise InputError(f"{where}: its place in the story, {cells['place']!r}, is no number") from error
        picture, caption = _picture(cells.get("picture"), images, where), cells.get("caption")
        stories[last := name].append((place, (picture, None if caption is None else str(caption))))
    for name, entries in stories.items():
        if len({place for place, _ in entries}) < len(entries):
            raise InputError(f"{path}: the story {name!r} has two elements in one place")
        yield name, [entry for _, entry in sorted(entries, key=lambda one: one[0])]


def _rows(path: Path, encoding: str | None) -> Rows:
    if path.suffix.lower() in PARQUET_ENDINGS:
        return parquet_rows(path)
    if path.suffix.lower() in JSON_ENDINGS:
        return json_rows(text_chunks(path, encoding), path)
    for number, _, delimiter, columns in possible_headers(text := read_text(path, encoding)):
        if any(map(_COLUMNS["story"].fullmatch, columns)) and len(columns) > 1:
            named = [at for at, name in enumerate(columns) if name]
            rows, names = table_rows(text, Header(number, delimiter, columns, named), path), [*filter(None, columns)]
            filled = (row for row in rows if any(row.cells))
            return ((row.line, f"{path}, line {row.line}", dict(zip(names, row.cells, strict=True))) for row in filled)
    raise InputError(f"{path} has no header with the columns story, and picture or caption")


def _by_role(row: Any, where: str) -> dict[str, Any]:
    named = {column_name(str(name)): value for name, value in row.items()} if isinstance(row, Mapping) else {}
    cells = {role: named[name] for role, kind in _COLUMNS.items() for name in reversed(named) if kind.fullmatch(name)}
    if cells.get("story") in (None, "") or not cells.keys() & {"picture", "caption"}:
        raise InputError(
            f"{where} needs a story, and a picture or a caption; it has {', '.join(named) or 'no columns'}"
        )
    return cells


def _picture(cell: Any, images: Path, where: str) -> Path | Picture | None:
    """A file's name, or the bytes that Hugging Face's datasets hold."""
    if isinstance(cell, Mapping):
        cell = cell.get("bytes") or cell.get("path")
    if not cell:
        return None
    return Picture(where, cell) if isinstance(cell, bytes) else images / str(cell).strip().replace("\\", "/")
