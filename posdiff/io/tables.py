"""Texts in a table with a header: a column per sentence (ROCStories), or one of prose (movie plots)."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_RECORD_BYTES

_DELIMITERS = ",;\t|"
_END = "\uffff"
_HEADER_WITHIN = 12  # lines
_PROSE_COLUMNS = ("plot", "text", "abstract", "story", "paragraph")
_NAME_COLUMNS = ("storyid", "id", "title", "storytitle", "name")


class Header(NamedTuple):
    line: int  # from 0
    delimiter: str
    columns: list[str]
    content: list[int]  # the columns that hold the text, in order
    prose: bool


def _column_names(line: str, delimiter: str) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in line.split(delimiter)]


def possible_headers(text: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """Each of the first lines, with its number, its likeliest delimiter and the column names that gives."""
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        delimiter = max(_DELIMITERS, key=line.count)
        yield number, line, delimiter, _column_names(line, delimiter)


def find_header(text: str) -> Header | None:
    for number, line, delimiter, columns in possible_headers(text):
        numbered = sorted((int(name[8:]), at) for at, name in enumerate(columns) if re.fullmatch(r"sentence\d+", name))
        if len(numbered) > 1:
            return Header(number, delimiter, columns, [at for _, at in numbered], prose=False)
        prose = [columns.index(name) for name in _PROSE_COLUMNS if name in columns]
        labels_only = all(len(cell.split()) <= 4 and cell[-1:] not in tuple(".!?") for cell in line.split(delimiter))
        if prose and len(columns) > 1 and labels_only:
            return Header(number, delimiter, columns, prose[:1], prose=True)
    return None


def table_rows(text: str, header: Header, path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """The line number, name and content cells of each row below the header."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    body = "\n".join(text.split("\n", header.line + 1)[header.line + 1 :])
    options: dict[str, Any] = {"delimiter": header.delimiter, "skipinitialspace": header.delimiter != "\t"}
    # An unclosed quote swallows all that follows, so it would swallow this last row too.
    reader = csv.reader(io.StringIO(f"{body}\n{_END}"), **options)
    named = next((header.columns.index(name) for name in _NAME_COLUMNS if name in header.columns), None)
    width, line = max(at for at, name in enumerate(header.columns) if name) + 1, header.line + 2
    for row in reader:
        if row == [_END]:
            return
        cells = [cell.strip() for cell in row]
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{path}, line {line}: a quote is never closed")
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {width}; is a quote missing?")
        cells += [""] * (width - len(cells))
        if _column_names(header.delimiter.join(row), header.delimiter) != header.columns:
            yield line, "" if named is None else cells[named], [cells[at] for at in header.content]
        line = header.line + 2 + reader.line_num
