"""Tables with a header, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.core.errors import InputError

_DELIMITERS = ",;\t|"
_END = "\uffff"
_HEADER_WITHIN = 12  # lines
_SNIFFED = 2**13  # characters
NAME_COLUMNS = ("storyid", "id", "title", "storytitle", "name")


class Header(NamedTuple):
    line: int  # from 0
    delimiter: str
    columns: list[str]
    content: list[int]  # the columns that hold the text, in order


class Row(NamedTuple):
    line: int
    name: str
    cells: list[str]  # of the header's `content`
    short: bool  # whether it ends before the header does
    last_line: int


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _column_names(line: str, delimiter: str) -> list[str]:
    return list(map(column_name, line.split(delimiter)))


def delimiter_of(text: str) -> str:
    """A comma, if there is only one column."""
    try:
        return csv.Sniffer().sniff(text[:_SNIFFED], _DELIMITERS).delimiter
    except csv.Error:
        return ","


def possible_headers(text: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """Each of the first lines, with its number, its likeliest delimiter and the column names that gives."""
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        delimiter = delimiter_of(line)
        yield number, line, delimiter, _column_names(line, delimiter)


def csv_rows(text: str, **options: Any) -> list[tuple[list[str], int]]:
    """Each with the lines read by its end. csv's limit on a field is the whole process's, so it is put back."""
    limit = csv.field_size_limit(max(csv.field_size_limit(), len(text) + 1))
    try:
        reader = csv.reader(io.StringIO(text), **options)
        return [(row, reader.line_num) for row in reader]
    finally:
        csv.field_size_limit(limit)


def table_rows(text: str, header: Header, path: Path) -> Iterator[Row]:
    """Those below the header. A blank line is none."""
    body = "\n".join(text.split("\n", header.line + 1)[header.line + 1 :])
    options: dict[str, Any] = {"delimiter": header.delimiter, "skipinitialspace": header.delimiter != "\t"}
    # An unclosed quote swallows all that follows, so it would swallow this last row too.
    rows = csv_rows(f"{body}\n{_END}", **options)
    named = next((header.columns.index(name) for name in NAME_COLUMNS if name in header.columns), None)
    width, line = max(at for at, name in enumerate(header.columns) if name) + 1, header.line + 2
    for row, lines_read in rows:
        if row == [_END]:
            return
        cells = [cell.strip() for cell in row]
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{path}, line {line}: a quote is never closed")
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {width}; is a quote missing?")
        cells += [""] * (width - len(cells))
        if (len(row) > 1 or any(cells)) and _column_names(
            header.delimiter.join(row), header.delimiter
        ) != header.columns:
            name, content = "" if named is None else cells[named], [cells[at] for at in header.content]
            yield Row(line, name, content, len(row) < width, header.line + 1 + lines_read)
        line = header.line + 2 + lines_read
