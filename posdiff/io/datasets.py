"""Rows of named columns, from Parquet and JSON, as Hugging Face datasets store them."""

from collections.abc import Iterator, Sequence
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
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
            yield from ((number, f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} as Parquet: {first_line(error)}") from error


def json_rows(text: str, path: Path) -> Rows:
    """JSON Lines, or one array."""
    if text.lstrip().startswith("[") and not _has_an_array_a_line(text):
        return ((at, f"{path}, entry {at}", row) for at, row in enumerate(parse_json(text, str(path)), 1))
    return ((number, f"{path}, line {number}", row) for number, row in json_lines(text, path))


def _has_an_array_a_line(text: str) -> bool:
    first = text.lstrip().partition("\n")[0].strip()
    return first[1:].lstrip().startswith('"') and first.endswith("]")


def no_such_column(place: object, wanted: str, columns: Sequence[str]) -> InputError:
    return InputError(f"{place} has no column {wanted!r}; --column takes one of {', '.join(columns)}")
