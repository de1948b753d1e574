"""Bulleted and numbered lists. Their markers would give the order away, or mislead, so no model sees them."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import NamedTuple

_LABEL = r"(?P<label>\d{1,3}|[A-Za-z]|[ivx]{2,5}|[IVX]{2,5})"
_BULLET = r"(?:[-*+–—](?=\s)|[•◦‣▪●·])(?:\s+\[[ xX]\])?"
_MARKER = re.compile(rf"(?P<indent>\s*)(?P<marker>{_BULLET}|(?:(?i:step) +|[(\[#])?{_LABEL}(?:[.:](?=\s)|[)\]]))\s*")
_RUN_IN = re.compile(r"(?<=[.!?;])\s+(?=\(?\d{1,3}[.)]\s)")
_ROMAN = [
    tens + ones for tens in ("", "x", "xx") for ones in ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
]


class Listing(NamedTuple):
    heading: str
    items: list[str]
    markers: list[str]  # first to last


def starts_in_a_list(line: str) -> bool:
    return line[0].isspace() or bool(_MARKER.match(line))


def read_list(lines: Sequence[str]) -> Listing | None:
    """An unmarked line continues an item if it is indented or starts in lower case. The first may be a heading."""
    lines = _RUN_IN.split(lines[0]) if len(lines) == 1 and _MARKER.match(lines[0]) else lines
    heading, lines = ("", lines) if _MARKER.match(lines[0]) else (lines[0], lines[1:])
    items, marks = list[str](), list[re.Match[str]]()
    for line in lines:
        mark = _MARKER.match(line)
        # Right-aligned numbers are indented too, but end where the others do.
        if mark and not (marks and mark.start("marker") >= marks[0].end("marker")):
            items.append(line[mark.end() :])
            marks.append(mark)
        elif items and (line[0].isspace() or line[0].islower()):
            items[-1] += f" {line[mark.end() if mark else 0 :].strip()}"
        else:
            return None
    labels = _in_sequence([mark["label"] for mark in marks]) if len(items) > 1 else None
    if labels is None:
        return None
    first = marks[0]
    markers = [first["marker"].replace(first["label"], label) if label else first["marker"][0] for label in labels]
    return Listing(heading, items, markers)


def _in_sequence(labels: Sequence[str | None]) -> list[str] | None:
    """Labels of the same kind, counting from one. Letters must be a run, or they are initials."""
    if not any(labels):
        return [""] * len(labels)
    if all(label and label.isdigit() for label in labels):
        return [str(number + 1) for number in range(len(labels))]
    for alphabet in (list(ascii_lowercase), _ROMAN[1:]):
        for run in (alphabet[: len(labels)], [label.upper() for label in alphabet[: len(labels)]]):
            if sorted(run) == sorted(map(str, labels)):
                return run
    return None
