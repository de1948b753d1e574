"""A long file of texts is read in sections, each as if it were a file of its own with the same header."""

import re
from collections.abc import Callable, Iterator

from posdiff.core.errors import InputError
from posdiff.sequence.readers.columns import Texts

_FULL = 2**19  # characters. The last section is never shorter, so that it is read as the others are.


def read_in_sections(
    chunks: Iterator[str], read: Callable[[str], Texts], has_quotes: Callable[[str], bool]
) -> Iterator[Texts]:
    """`has_quotes` says, of the start of the text, whether a line break within quotes ends no row."""
    header, lines_before = None, 0
    for section in _sections(chunks, has_quotes):
        shift = lines_before - (header or "").count("\n")
        try:
            description, cells = read((header or "") + section)
        except InputError as error:
            message = re.sub(r"(?<=, line )\d+", lambda line, by=shift: str(int(line[0]) + by), str(error), count=1)  # type: ignore[misc]
            raise InputError(message) from error
        if header is None:
            lines = section.split("\n")[: cells[0].line - 1] if cells else []
            header = "".join(f"{line}\n" for line in lines)
        lines_before += section.count("\n")
        yield description, [cell._replace(line=cell.line + shift) for cell in cells]


def _sections(chunks: Iterator[str], has_quotes: Callable[[str], bool]) -> Iterator[str]:
    text, quoted = "", None
    for chunk in chunks:
        if len(chunk) >= _FULL and len(text) >= _FULL:
            quoted = has_quotes(text) if quoted is None else quoted
            if end := _end_of_last_text(text, quoted):
                yield text[:end]
                text = text[end:]
        text += chunk
    yield text


def _end_of_last_text(text: str, quoted: bool) -> int:
    if not quoted:
        return max((blank.end() for blank in re.finditer(r"\n[^\S\n]*\n", text)), default=len(text))
    end, quotes = len(text), text.count('"')
    while quotes % 2 and end:
        start = text.rfind("\n", 0, end - 1) + 1
        end, quotes = start, quotes - text.count('"', start, end)
    return end or len(text)  # a stray quote on its first line
