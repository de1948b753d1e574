"""Text files as Windows, spreadsheets and old editors save them."""

import json
import math
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import charset_normalizer

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_TEXT_FILE_BYTES, check_limit
from posdiff.io.console import log

STANDARD_INPUT = Path("-")
_NARROW, _WIDE = ["utf_8", "cp1252", "utf_16"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_LEAST_ZEROS = 1 / 16  # of the bytes of wide text that has no mark
_MOST_CHAOS = 0.6  # above it, the text is in some other alphabet
_UNSEEN = re.compile(r"\ufeff|\x1b\[[0-9;]*[mK]")  # byte-order marks, and a terminal's colour codes
_WAY_OUT = "save it as UTF-8, or give its --encoding to `pack` or `order`"


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with plain line feeds."""
    try:
        if path != STANDARD_INPUT:
            check_limit(path.stat().st_size, MAX_TEXT_FILE_BYTES, f"bytes in {path}")
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
        text = data.decode(encoding) if encoding else _decoded(data, path)
    except (OSError, LookupError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return re.sub(r"\r\r?\n|\r", "\n", _UNSEEN.sub("", text)).rstrip("\x1a")


def _decoded(data: bytes, path: Path) -> str:
    # Left to its own ranking and threshold, the library takes some short UTF-8 files for UTF-16 or Windows-1252.
    possible = _WIDE if data.count(0) > _LEAST_ZEROS * len(data) else _NARROW
    matches = charset_normalizer.from_bytes(data, cp_isolation=possible, threshold=math.inf, preemptive_behaviour=False)
    found = next((one for one in matches if "utf_8" in one.could_be_from_charset), matches.best())
    if found is None or (found.encoding == "cp1252" and found.chaos > _MOST_CHAOS):
        raise InputError(f"{path} is not a text file in UTF-8, UTF-16, UTF-32 or Windows-1252; {_WAY_OUT}")
    if found.encoding != "utf_8":
        log.warning(f"{path} is not UTF-8; reading it as {found.encoding}. If that is wrong, {_WAY_OUT}")
    return str(found)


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
