"""Where a text names a picture and its caption: in lines, under a table's header, or in JSON objects."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

from posdiff.io.images import IMAGE_ENDINGS
from posdiff.io.tables import Header, column_name, csv_rows, possible_headers, table_rows
from posdiff.io.text import tidy
from posdiff.sequence.readers.requests import TEXT_KEYS
from posdiff.sequence.readers.spans import Span

COLUMNS = {
    "story": re.compile(r"(story|book|sequence|album)(id|name|title)?"),
    "picture": re.compile(r"(image|picture|photo|file|path)(file|name|path)*"),
    "caption": re.compile(r"caption|text|sentence"),
}
_ENDING = re.compile(rf"\.(?:{'|'.join(IMAGE_ENDINGS)})", re.IGNORECASE)
_PICTURE_FIRST = re.compile(rf'"?(.+?{_ENDING.pattern})"?(?:\s*([\t,;|])\s*(.*)|\s+(.*))?', re.IGNORECASE)
_PICTURE_LAST = re.compile(r'(.*)([\t,;|]) *"?([^"]+)"?')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")


class PictureRow(NamedTuple):
    span: Span
    picture: str = ""
    caption: str = ""
    story: str = ""


def picture_rows(text: str, path: Path) -> list[PictureRow]:
    return _named_rows(text, path) or list(_lines(text, path))


def names_pictures(text: str, path: Path) -> bool:
    """Prose may begin with a file's name too. So it takes named columns, or two signs of three."""
    if not _ENDING.search(text):
        return False
    if rows := _named_rows(text, path):
        return any(_ENDING.search(row.picture) for row in rows)
    rows = list(_lines(text, path))
    pictured = [row for row in rows if row.picture]
    in_half_the_rows = 2 * len(pictured) >= len(rows)
    has_a_tab = any("\t" in row.span.of(text).lstrip() for row in pictured)
    is_a_file = any(isfile(picture_file(row.picture, path)) for row in pictured)
    return in_half_the_rows + has_a_tab + is_a_file >= 2


def picture_file(name: str, beside: Path) -> Path:
    return beside.parent / name.replace("\\", "/")


def _named_rows(text: str, path: Path) -> list[PictureRow]:
    return _objects(text) or _table(text, path)


def _columns(names: list[str]) -> dict[str, int]:
    """The first of each role."""
    numbered = [*enumerate(names)][::-1]
    return {role: at for role, kind in COLUMNS.items() for at, name in numbered if kind.fullmatch(name)}


def _objects(text: str) -> list[PictureRow]:
    """Of a JSON list, or JSON Lines. Empty if one of them is a text to order, and not a caption."""
    rows, end = [], 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        try:
            record, end = json.JSONDecoder().raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return []
        if not isinstance(record, dict) or record.keys() & TEXT_KEYS:
            return []
        values, columns = list(record.values()), _columns(list(map(column_name, record)))
        cells = {role: str(values[at]).strip() for role, at in columns.items() if values[at] is not None}
        rows.append(PictureRow(Span(gap.end(), end), **cells))
    return rows


def _table(text: str, path: Path) -> list[PictureRow]:
    for number, _, delimiter, names in possible_headers(text):
        columns = _columns(names)
        if "picture" in columns and ("caption" in columns or (number == 0 and len(names) == 1)):
            rows, starts = table_rows(text, Header(number, delimiter, names, [*columns.values()]), path), _starts(text)
            return [
                PictureRow(
                    Span(starts[row.line - 1], starts[row.last_line] - 1), **dict(zip(columns, row.cells, strict=True))
                )
                for row in rows
                if any(row.cells)
            ]
    return []


def _starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]


def _lines(text: str, path: Path) -> Iterator[PictureRow]:
    for start, line in zip(_starts(text), text.split("\n"), strict=False):
        if tidy(line):
            yield PictureRow(Span(start, start + len(line)), *_picture_and_caption(line.strip(), path))


def _picture_and_caption(line: str, path: Path) -> tuple[str, str]:
    """Either may be empty. A picture comes last if a tab is before it, or if that file exists."""
    if not (first := _PICTURE_FIRST.fullmatch(line)):
        return "", line
    picture, delimiter, caption = first[1], first[2], first[3] or first[4] or ""
    last = None if caption else _PICTURE_LAST.fullmatch(line)
    if last and (last[2] == "\t" or isfile(picture_file(last[3], path))):
        caption, delimiter, picture = last[1].strip(), last[2], last[3]
    if delimiter and delimiter != "\t" and re.fullmatch(r'"(?:[^"]|"")*"', caption):
        caption = csv_rows(caption)[0][0][0]
    return picture, caption
