"""Text files as Windows, spreadsheets and old editors save them."""

import codecs
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_TEXT_FILE_BYTES
from posdiff.io.console import log

STANDARD_INPUT = Path("-")
_CHUNK = 2**20  # bytes
_UNSEEN = re.compile(r"\ufeff|\x1b\[[0-9;]*[mK]")  # byte-order marks, and a terminal's colour codes
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")  # as "surrogateescape" shows such bytes
_OTHER_ALPHABET = re.compile("[À-ÿ]{4}")  # what its words look like as Windows-1252
_WAY_OUT = "save it as UTF-8, or give its --encoding to `pack` or `order`"


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_TEXT_FILE_BYTES) -> str:
    """The file's text, with plain line feeds."""
    return "".join(text_chunks(path, encoding, limit))


def read_input(path: Path, encoding: str | None) -> str:
    if not tidy(text := read_text(path, encoding)):
        raise InputError(f"{path} is empty")
    return text


def text_chunks(path: Path, encoding: str | None = None, limit: int | None = None) -> Iterator[str]:
    """That text in whole lines, about a megabyte at a time."""
    lines, has_warned = 0, False
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            for chunk in _decoded(file, encoding, limit, path):
                if _NOT_UTF_8.search(chunk):
                    chunk = "\n".join(
                        _repaired(line, f"{path}, line {at}") for at, line in enumerate(chunk.split("\n"), lines + 1)
                    )
                    if not has_warned:
                        log.warning(
                            f"{path} is not all UTF-8; reading the rest as Windows-1252. If that is wrong, {_WAY_OUT}"
                        )
                    has_warned = True
                if "\0" in chunk:
                    raise InputError(f"{path} is not a text file")
                lines += chunk.count("\n")
                yield _UNSEEN.sub("", chunk).rstrip("\x1a")
    except (OSError, LookupError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error


def _decoded(file: IO[bytes], encoding: str | None, limit: int | None, path: Path) -> Iterator[str]:
    """A pipe has no size to look at, so `limit` counts the bytes that come. Without one, a line is still held to it."""
    data, rest, size = file.read(_CHUNK), "", 0
    errors = "strict" if encoding else "surrogateescape"
    decoder = codecs.getincrementaldecoder(encoding or json.detect_encoding(data))(errors)  # UTF-8, -16 or -32
    while data:
        if (size := (size if limit else len(rest)) + len(data)) > (most := limit or MAX_TEXT_FILE_BYTES):
            raise InputError(f"{path} is above the limit of {most:,} bytes")
        following = file.read(_CHUNK)
        text = decoder.decode(data, final=not following)
        end = max(text.rfind("\n"), text.rstrip("\r").rfind("\r")) + 1 if following else len(text)
        if end or not following:
            yield re.sub(r"\r\r?\n|\r", "\n", rest + text[:end])
            rest = ""
        rest += text[end:]
        data = following


def _repaired(line: str, place: str) -> str:
    """ftfy puts right whatever in it was UTF-8 after all."""
    import ftfy

    if _NOT_UTF_8.search(line):
        line = ftfy.fix_encoding(line.encode(errors="surrogateescape").decode("sloppy-windows-1252"))
        if _OTHER_ALPHABET.search(line):
            raise InputError(f"{place}: not a text file in UTF-8, -16, -32 or Windows-1252; {_WAY_OUT}")
    return line


def parse_json(text: str | bytes, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {first_line(error)}") from error


def json_lines(lines: Iterable[str], path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    return ((at, parse_json(line, f"{path}, line {at}")) for at, line in enumerate(lines, 1) if line.strip())


def tidy(text: str) -> str:
    """One spelling of a sentence. Stray spaces would tell a model which came first or last."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\u200b\ud800-\udfff]", "", _UNSEEN.sub("", text))).split())


def tidy_lines(text: str) -> str:
    return "\n".join(filter(None, map(tidy, text.splitlines())))
