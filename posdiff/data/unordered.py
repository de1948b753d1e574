"""A user's own set to order: a sentence a line, or an image and its caption a line."""

import csv
import re
from pathlib import Path

from PIL import Image

from posdiff.data.images import IMAGE_ENDINGS, read_image
from posdiff.data.text_files import read_text, tidy
from posdiff.errors import InputError
from posdiff.limits import MAX_SENTENCES, check_limit

_PAGE = re.compile(rf'"?(.+?\.(?:{"|".join(IMAGE_ENDINGS)}))"?(?:\s*([\t,;|])\s*(.*)|\s+(.*))?', re.IGNORECASE)
_HEADER = re.compile(r'"?(image|file|photo|path)\w*"?\s*([\t,;|]\s*"?(caption|text)"?)?', re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    lines = [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if tidy(line)]
    if not lines:
        raise InputError(f"{path} is empty")
    check_limit(len(lines), MAX_SENTENCES, f"lines in {path}")
    return lines


def read_pages(path: Path) -> list[tuple[str, tuple[Image.Image | None, str | None]]]:
    """Each line as shown, with its image and caption. Images are relative to the file."""
    lines = read_lines(path)
    pages: list[tuple[str, tuple[Image.Image | None, str | None]]] = []
    for number, line in lines[1:] if _HEADER.fullmatch(lines[0][1]) else lines:
        if not (match := _PAGE.fullmatch(line)):
            pages.append((tidy(line), (None, line)))
            continue
        caption = match[3] or match[4] or None
        if caption and match[2] and match[2] != "\t" and re.fullmatch(r'"(?:[^"]|"")*"', caption):
            caption = next(csv.reader([caption]))[0]
        try:
            pages.append((tidy(line), (read_image(path.parent / match[1].replace("\\", "/")), caption)))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    return pages
