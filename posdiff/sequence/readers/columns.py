"""Which columns of a table, of JSON or of Parquet hold the text."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.core.errors import InputError
from posdiff.io.datasets import Rows, no_such_column
from posdiff.io.tables import NAME_COLUMNS, Header, column_name, csv_rows, delimiter_of, possible_headers, table_rows
from posdiff.sequence.readers.prose import EOS, FINISHED, parted_by_eos

_PROSE = ("plot", "text", "abstract", "story", "paragraph")  # the first of these that there is
_ALSO_PROSE = ("summary", "synopsis", "body", "content", "article", "document", "passage", "sentences")
_LONGEST_LABEL = 4  # words


class Cell(NamedTuple):
    line: int
    name: str
    text: str | list[str]  # a list is of sentences
    incomplete: bool = False


Texts = tuple[str, list[Cell]]  # how the file was read, in words; and its texts


def _known_columns(names: Sequence[str]) -> list[int]:
    numbered = sorted((int(name[8:]), at) for at, name in enumerate(names) if re.fullmatch(r"sentence\d+", name))
    if len(numbered) > 1:
        return [at for _, at in numbered]
    others = [at for at, name in enumerate(names) if name in _ALSO_PROSE]
    return [names.index(name) for name in _PROSE if name in names][:1] or (others if len(others) == 1 else [])


def _named_columns(names: Sequence[str], column: str) -> list[int]:
    """One name, or several parted by commas."""
    for wanted in ([column_name(column)], list(map(column_name, column.split(",")))):
        if all(name and name in names for name in wanted):
            return [names.index(name) for name in wanted]
    return []


def _are_labels(cells: Sequence[str]) -> bool:
    return all(
        len(cell.split()) <= _LONGEST_LABEL and not FINISHED.search(cell) and not EOS.search(cell) for cell in cells
    )


def find_header(text: str, layout: str | None, column: str | None) -> Header | None:
    for number, line, delimiter, names in possible_headers(text):
        content = _named_columns(names, column) if column else _known_columns(names)
        if not content or not (len(content) > 1 or column or _are_labels(line.split(delimiter))):
            continue
        # In plain text, "Love, Story" is a title and "text" a word.
        reads_as_prose = f"{delimiter} " in line and delimiter != "\t" and not set(NAME_COLUMNS) & set(names)
        is_one_column = len(names) == 1 and _quotes_whole_lines(text.split("\n")[number + 1 :])
        if layout or column or len(content) > 1 or is_one_column or (len(names) > 1 and not reads_as_prose):
            return Header(number, delimiter, names, content)
    return None


def _quotes_whole_lines(lines: Sequence[str]) -> bool:
    """As a spreadsheet saves one column: each text is in quotes, or needs none."""
    texts = [line.strip() for line in lines if line.strip()]
    quoted = [bool(re.fullmatch(r'"(?:[^"]|"")*+"', one)) for one in texts]
    return any(quoted) and all(
        is_quoted or not re.search('[,"]', one) for one, is_quoted in zip(texts, quoted, strict=True)
    )


def from_table(text: str, path: Path, layout: str | None, column: str | None) -> Texts | None:
    """None if it is no table, or has a sentence in every cell."""
    if header := find_header(text, layout, column):
        return _under_header(text, path, header)
    if not (layout or column or "\t" in text):
        return None
    delimiter = "\t" if layout == "tsv" or (not layout and "\t" in text) else delimiter_of(text)
    rows = _rows(text, delimiter)
    has_header = len(rows) > 1 and _are_labels(rows[0][1]) and _mostly_sentences(rows[1:])
    body = rows[has_header:]
    if column:
        return _by_number(body, column, path, rows[0][1] if has_header else [])
    filled = {at for _, cells in body for at, cell in enumerate(cells) if cell.strip()}
    marked = {at for at in filled if parted_by_eos([cells[at] for _, cells in body if at < len(cells)])}
    widths = {len(cells) for _, cells in rows}
    is_even = len(widths) == 1 and min(widths) > 1
    if is_even and len(marked) == 1 and (len(body) > 1 or len(filled) == 1):
        return _by_number(body, str(min(marked) + 1), path, [])
    if marked:
        return None
    if layout == "csv" and len(filled) == 1:
        return _by_number(body, str(min(filled) + 1), path, [])
    if has_header and len(rows[0][1]) > 1:
        way_out = "; if its first line is a text, give --layout tabs" * (delimiter == "\t")
        raise InputError(f"{path}: name the column of the text with --column, one of {', '.join(rows[0][1])}{way_out}")
    return None


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    rows, line = [], 1
    for cells, lines_read in csv_rows(text, delimiter=delimiter):
        rows += [(line, cells)] if "".join(cells).strip() else []
        line = lines_read + 1
    return rows


def _mostly_sentences(rows: Sequence[tuple[int, list[str]]]) -> bool:
    return 2 * sum(any(FINISHED.search(cell) or EOS.search(cell) for cell in cells) for _, cells in rows) > len(rows)


def _by_number(rows: Sequence[tuple[int, list[str]]], column: str, path: Path, header: Sequence[str]) -> Texts:
    numbers = [str(number + 1) for number in range(max((len(cells) for _, cells in rows), default=0))]
    if not all(part.strip() in numbers for part in column.split(",")):
        raise no_such_column(path, column, [name for name in header if name] or numbers)
    chosen = [int(part) - 1 for part in column.split(",")]
    picked = [(line, [cells[at] if at < len(cells) else "" for at in chosen]) for line, cells in rows]
    return f"a table, column {column}", [_cell(line, "", cells) for line, cells in picked]


def _cell(line: int, name: str, cells: Sequence[str], must_be_full: bool = False) -> Cell:
    if len(cells) == 1:
        return Cell(line, name, cells[0])
    present = [bool(cell.strip()) for cell in cells]
    return Cell(line, name, list(cells), not all(present if must_be_full else present[: sum(present)]))


def _under_header(text: str, path: Path, header: Header) -> Texts:
    """Texts may end early, but not ROCStories', nor a last row that alone is cut short."""
    rows = list(table_rows(text, header, path))
    cut = {row.line for row in rows if row.short}
    cut_off = cut if len(rows) > 2 and cut == {rows[-1].line} else set()
    cells = [_cell(row.line, row.name, row.cells, "storyid" in header.columns or row.line in cut_off) for row in rows]
    return f"a table, columns {', '.join(header.columns[at] for at in header.content)}", cells


def from_records(rows: Rows, column: str | None, keys: list[str]) -> Iterator[Cell]:
    """The first record that has columns fills `keys`."""
    for number, place, row in rows:
        if not isinstance(row, dict):
            yield Cell(number, "", _text(row, place))
        elif "shuf_sents" in row and not column:
            yield Cell(number, "", _unshuffled(row, place))
        else:
            keys[:] = keys or _record_keys(row, column, place)
            if keys[0] not in row:
                raise no_such_column(place, keys[0], list(row))
            values = [_text(row.get(key), place) for key in keys]
            if len(keys) > 1 and not all(isinstance(value, str) for value in values):
                raise InputError(f"{place}: of several columns, each must hold one sentence")
            yield Cell(number, "", values[0]) if len(keys) == 1 else _cell(number, "", list(map(str, values)))


def _record_keys(row: dict[str, Any], column: str | None, place: str) -> list[str]:
    keys, names = list(row), list(map(column_name, row))
    if column:
        if not (found := [keys.index(column)] if column in row else _named_columns(names, column)):
            raise no_such_column(place, column, keys)
    elif not (found := _named_columns(names, "sentences") or _known_columns(names) or [0] * (len(keys) == 1)):
        raise InputError(f"{place}: name the column of the text with --column, one of {', '.join(keys)}")
    return [keys[at] for at in found]


def _text(value: Any, place: str) -> str | list[str]:
    if not isinstance(value, str | None) and not (
        isinstance(value, list) and all(isinstance(one, str) for one in value)
    ):
        raise InputError(f"{place}: expected a text, or its sentences as a list, not {value!r:.60}")
    return value or ""


def _unshuffled(row: dict[str, Any], place: str) -> list[str]:
    sentences = _text(row["shuf_sents"], place)
    try:
        order = [int(str(index)) for index in row["orig_sents"]]
    except (KeyError, TypeError, ValueError):
        order = [-1]
    if sorted(order) != list(range(len(sentences))):
        raise InputError(f"{place}: orig_sents must hold each index from 0 to {len(sentences) - 1} once")
    return [sentences[index] for index in order]
