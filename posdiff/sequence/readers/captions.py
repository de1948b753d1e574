"""A user's story to order, from a text that names its pictures."""

from pathlib import Path

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.io.images import read_thumbnail
from posdiff.io.text import tidy
from posdiff.sequence.readers.picture_rows import PictureRow, picture_file, picture_rows
from posdiff.sequence.readers.spans import Element, Passage, Request

_SIDE = 512  # px; no encoder sees more, and memory must not grow with the pixels


def story_request(source: str, path: Path) -> Request:
    """A picture's file is relative to this one."""
    rows = [row for row in picture_rows(source, path) if row.picture or row.caption]
    stories = list({tidy(row.story).casefold(): row.story for row in rows if row.story}.values())
    if 1 < len(stories) < len(rows):  # a column with a value for each row numbers them
        raise InputError(
            f"{path} holds {len(stories)} stories, such as {stories[0]!r} and {stories[1]!r}; put each in a file"
        )
    check_limit(len(rows), MAX_SENTENCES, f"pages in {path}")
    elements = [Element(row.span, tidy(f"{row.picture} {row.caption}")) for row in rows]
    content = [(_picture(row, source, path), row.caption or None) for row in rows]
    files = [picture_file(row.picture, path) for row in rows if row.picture]
    return Request("the story", source, Passage(elements), content=content, files=files)


def _picture(row: PictureRow, source: str, path: Path) -> Image.Image | None:
    try:
        return read_thumbnail(picture_file(row.picture, path), _SIDE) if row.picture else None
    except InputError as error:
        line = source.count("\n", 0, row.span.start) + 1
        raise InputError(f"{path}, line {line}: {error}") from error
