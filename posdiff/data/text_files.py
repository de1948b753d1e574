"""Text files as Windows, spreadsheets and old editors save them."""

import codecs
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from posdiff.console import log
from posdiff.errors import InputError, first_line
from posdiff.limits import MAX_TEXT_FILE_BYTES, check_limit

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_text(path: Path) -> str:
    """The file's text, with plain line feeds."""
    try:
        check_limit(path.stat().st_size, MAX_TEXT_FILE_BYTES, f"bytes in {path}")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
    try:
        text = data.decode(_encoding(data, path))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not valid {error.encoding} text; save the file as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return re.sub(r"\r\r?\n|\r", "\n", text.replace("\ufeff", "")).rstrip("\x1a")


def _encoding(data: bytes, path: Path) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > max(10 * min(even, odd), min(len(data), 4096) / 16):
        return "utf-16-be" if even > odd else "utf-16-le"
    if b"\0" in data:
        raise InputError(f"{path} is not a text file")
    lenient = data.decode("utf-8", "ignore")
    if len(lenient.encode()) == len(data):
        return "utf-8"
    # Western text has lone accents. Runs of them mean another script, and valid UTF-8 beside them a mixture.
    if not lenient.isascii() or re.search(rb"[\xc0-\xff]{4}", data):
        return "utf-8"
    log.warning(f"{path} is not UTF-8; reading it as Windows-1252")
    return "cp1252"


def parse_json(text: str | bytes, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {first_line(error)}") from error


def json_lines(text: str, path: Path) -> list[tuple[int, Any]]:
    """Each value with its line number."""
    lines = enumerate(text.split("\n"), 1)
    return [(number, parse_json(line, f"{path}, line {number}")) for number, line in lines if line.strip()]


def tidy(text: str) -> str:
    """One spelling of a sentence. Stray spaces would tell a model which came first or last."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff\ud800-\udfff]", "", text)).split())
