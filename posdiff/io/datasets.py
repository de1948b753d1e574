"""Rows of named columns, from Parquet and JSON, as Hugging Face datasets store them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from posdiff.core.errors import InputError, first_line
from posdiff.io.text import json_lines, parse_json

PARQUET_ENDINGS, JSON_ENDINGS = (".parquet", ".pq"), (".json", ".jsonl", ".ndjson")
_ROWS_AT_ONCE = 256

Rows = Iterator[tuple[int, str, Any]]  # a number from 1, where that is in words, and the row


def parquet_rows(path: Path) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
            yield from ((number, f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} as Parquet: {first_line(error)}") from error


def json_rows(chunks: Iterator[str], path: Path) -> Rows:
    """JSON Lines; or one array, which has to be read whole. `chunks` are whole lines of the text."""
    first = next(chunks, "")
    if first.lstrip().startswith("[") and not _has_an_array_a_line(first):
        entries = parse_json("".join([first, *chunks]), str(path))
        return ((at, f"{path}, entry {at}", row) for at, row in enumerate(entries, 1))
    lines = (line for chunk in chain([first], chunks) for line in chunk.removesuffix("\n").split("\n"))
    return ((number, f"{path}, line {number}", row) for number, row in json_lines(lines, path))


def _has_an_array_a_line(text: str) -> bool:
    first = text.lstrip().partition("\n")[0].strip()
    return first[1:].lstrip().startswith('"') and first.endswith("]")


def no_such_column(place: object, wanted: str, columns: Sequence[str]) -> InputError:
    return InputError(f"{place} has no column {wanted!r}; --column takes one of {', '.join(columns)}")
