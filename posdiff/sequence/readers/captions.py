"""A user's own story to order: an image and its caption a line."""

import re
from itertools import accumulate
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.io.images import IMAGE_ENDINGS, read_thumbnail
from posdiff.io.tables import Header, csv_rows, possible_headers, table_rows
from posdiff.io.text import tidy
from posdiff.sequence.readers.spans import Element, Passage, Request, Span

STORY_SIDE = 512  # px; no encoder sees more, and memory must not grow with the pixels
_ENDING = re.compile(rf"\.(?:{'|'.join(IMAGE_ENDINGS)})", re.IGNORECASE)
_PAGE = re.compile(rf'"?(.+?{_ENDING.pattern})"?(?:\s*([\t,;|])\s*(.*)|\s+(.*))?', re.IGNORECASE)
_COLUMNS = re.compile(r"(image|picture|file|photo|path)(file|name|path)*"), re.compile(r"caption|text")


class Page(NamedTuple):
    lines: range  # of the file, from 0
    shown: str
    content: tuple[Image.Image | None, str | None]
    file: Path | None


def read_pages(text: str, path: Path) -> list[Page]:
    """An image's file is relative to this one."""
    check_limit(len(rows := _rows(text, path)), MAX_SENTENCES, f"pages in {path}")
    pages = []
    for lines, (name, caption) in rows:
        file = _file(name, path) if name else None
        try:
            image = read_thumbnail(file, STORY_SIDE) if file else None
        except InputError as error:
            raise InputError(f"{path}, line {lines.start + 1}: {error}") from error
        pages.append(Page(lines, tidy(f"{name} {caption}"), (image, caption or None), file))
    return pages


def story_request(source: str, path: Path) -> Request:
    pages, starts = read_pages(source, path), [0, *accumulate(len(row) + 1 for row in source.split("\n"))]
    elements = [Element(Span(starts[one.lines.start], starts[one.lines.stop] - 1), one.shown) for one in pages]
    content, files = [one.content for one in pages], [one.file for one in pages if one.file]
    return Request("the story", source, Passage(elements), content=content, files=files)


def names_pictures(text: str, path: Path) -> bool:
    """Whether half the rows do. Prose may begin with a file's name too, so there must be such a file, or a tab."""
    if not _ENDING.search(text):
        return False
    rows = _rows(text, path)
    names = [name for _, (name, _) in rows if _PAGE.fullmatch(name)]
    return 2 * len(names) >= len(rows) and any(f"{name}\t" in text or isfile(_file(name, path)) for name in names)


def _rows(text: str, path: Path) -> list[tuple[range, list[str]]]:
    """The lines of each, and its image's name and caption."""
    if (header := _find_header(text)) is None:
        return [(range(at, at + 1), _split(line.strip())) for at, line in enumerate(text.split("\n")) if tidy(line)]
    filled = (row for row in table_rows(text, header, path) if any(row.cells))
    return [(range(row.line - 1, row.last_line), [*row.cells, ""][:2]) for row in filled]


def _file(name: str, beside: Path) -> Path:
    return beside.parent / name.replace("\\", "/")


def _find_header(text: str) -> Header | None:
    for number, _, delimiter, columns in possible_headers(text):
        images, captions = ([at for at, name in enumerate(columns) if kind.fullmatch(name)] for kind in _COLUMNS)
        if images and (captions or (number == 0 and len(columns) == 1)):
            return Header(number, delimiter, columns, images[:1] + captions[:1])
    return None


def _split(line: str) -> list[str]:
    """The image's name and the caption; either may be empty."""
    if not (match := _PAGE.fullmatch(line)):
        return ["", line]
    caption = match[3] or match[4] or ""
    if match[2] and match[2] != "\t" and re.fullmatch(r'"(?:[^"]|"")*"', caption):
        caption = csv_rows(caption)[0][0][0]
    return [match[1], caption]
