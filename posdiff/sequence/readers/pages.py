"""A user's own story to order: an image and its caption a line."""

import csv
import re
from pathlib import Path

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.io.images import IMAGE_ENDINGS, read_image
from posdiff.io.tables import Header, possible_headers, table_rows
from posdiff.io.text import tidy

_PAGE = re.compile(rf'"?(.+?\.(?:{"|".join(IMAGE_ENDINGS)}))"?(?:\s*([\t,;|])\s*(.*)|\s+(.*))?', re.IGNORECASE)
_COLUMNS = re.compile(r"(image|file|photo|path)(file|name|path)*"), re.compile(r"caption|text")


def _read_lines(text: str, path: Path) -> list[tuple[int, str]]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if tidy(line)]
    if not lines:
        raise InputError(f"{path} is empty")
    check_limit(len(lines), MAX_SENTENCES, f"lines in {path}")
    return lines


def read_pages(text: str, path: Path) -> list[tuple[str, tuple[Image.Image | None, str | None], Path | None]]:
    """Each page as shown, with its image and caption, and the image's file, which is relative to this one."""
    header = _find_header(text)
    if header is None:
        rows = [(number, _split(line)) for number, line in _read_lines(text, path)]
    else:
        rows = [(number, [*cells, ""][:2]) for number, _, cells, _ in table_rows(text, header, path) if any(cells)]
        check_limit(len(rows), MAX_SENTENCES, f"rows in {path}")
    pages = []
    for number, (name, caption) in rows:
        file = path.parent / name.replace("\\", "/") if name else None
        try:
            image = read_image(file) if file else None
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        pages.append((tidy(f"{name} {caption}"), (image, caption or None), file))
    return pages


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
        caption = next(csv.reader([caption]))[0]
    return [match[1], caption]
