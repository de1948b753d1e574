"""Bulleted and labelled lists. Their markers would give the order away, or mislead, so no model sees them."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from posdiff.io.text import tidy
from posdiff.sequence.readers.markup import Line
from posdiff.sequence.readers.prose import FINISHED
from posdiff.sequence.readers.spans import Element, Span

_LABEL = r"(?P<label>S?\d{1,3}|[A-Za-z]|[ivx]{2,5}|[IVX]{2,5})"
_BULLET = r"(?:[-*+–—](?=\s)|[•◦‣▪●·])(?:\s+\[[ xX]\])?"
_LABELLED = (
    rf"(?P<opening>(?i:step|sentence) +|[(\[#])?{_LABEL}(?P<closing> ?[.:](?=\s|[A-Z][a-z])|[)\]][.:]?| [-–](?= ))"
)
_MARKER = re.compile(rf"(?P<indent>[^\S\n]*)(?P<marker>{_BULLET}|{_LABELLED})\s*")
_RUN_IN = re.compile(rf"""(?<=[.!?;:"”’/])\s+(?={_LABELLED})""")
_ROMAN = [
    tens + ones for tens in ("", "x", "xx") for ones in ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
][1:]
_LEAST_LETTERS = 3  # of a run that does not start at A; fewer are initials


class Item(NamedTuple):
    """A line, with those that continue it if it has a marker."""

    lines: list[Line]
    mark: re.Match[str] | None

    @property
    def span(self) -> Span:
        return Span(self.lines[0].span.start, self.lines[-1].span.end)

    @property
    def label(self) -> str:
        return (self.mark and self.mark["label"]) or ""

    @property
    def style(self) -> tuple[str, ...] | None:
        """Equal for the items of one list."""
        if not self.mark or not self.label:
            return () if self.mark else None
        kind = re.sub(r"[A-Z]+$", "A", re.sub(r"[a-z]+", "a", re.sub(r"\d+", "1", self.label)))
        return kind, (self.mark["opening"] or "").lower()

    def element(self, source: str, labelled: bool = True) -> Element:
        assert self.mark
        rows = source[self.mark.end() : self.span.end].split("\n")
        inner = (row[mark.end() :] if (mark := _MARKER.match(row)) else row for row in rows[1:])
        label = Span(*self.mark.span("label")) if self.label and labelled else None
        return Element(self.span, tidy(" ".join([rows[0], *inner])), label)


def read_items(source: str, lines: Sequence[Line]) -> list[Item]:
    items: list[Item] = []
    marks = [_MARKER.match(source, *line.span) for line in lines]
    for index, (line, mark) in enumerate(zip(lines, marks, strict=True)):
        later = zip(lines[index + 1 : index + 3], marks[index + 1 : index + 3], strict=True)
        label_follows = any(marker and marker["label"] and not one.starts_block for one, marker in later)
        if items and _continues(source, items[-1], line, mark, label_follows):
            items[-1].lines.append(line)
        else:
            items.append(Item([line], mark))
    return items


def _continues(source: str, item: Item, line: Line, mark: re.Match[str] | None, label_follows: bool) -> bool:
    if item.mark is None:
        return False
    text = line.span.of(source).expandtabs(4)
    indent, item_indent = len(text) - len(text.lstrip()), len(item.mark["indent"].expandtabs(4))
    if mark:  # right-aligned numbers are indented too, but end where the others do
        return indent > item_indent and (
            not (mark["label"] and item.label) or indent >= item_indent + len(item.mark["marker"])
        )
    if indent > item_indent or line.starts_block:
        return indent > item_indent
    return text.lstrip()[0].islower() or (label_follows and not FINISHED.search(item.lines[-1].span.of(source)))


def run_in_items(source: str, paragraph: Span) -> list[Item]:
    """For labels within a paragraph, each of which follows the end of a sentence."""
    gaps = [match.span() for match in _RUN_IN.finditer(source, *paragraph)]
    starts, ends = [paragraph.start, *(end for _, end in gaps)], [*(start for start, _ in gaps), paragraph.end]
    lines = [Line(Span(*span), starts_block=span[0] == paragraph.start) for span in zip(starts, ends, strict=True)]
    return [Item([line], _MARKER.match(source, *line.span)) for line in lines]


def lists_among(items: Sequence[Item]) -> Iterator[tuple[range, list[str]]]:
    """The items of each list, and the labels that would count them from the first."""
    first = 0
    for end in range(1, len(items) + 1):
        if end == len(items) or _ends_list(items[first:end], items[end]):
            labels = _in_sequence([one.label for one in items[first:end]])
            if end - first > 1 and items[first].mark and labels is not None:
                yield range(first, end), labels
            first = end


def _ends_list(run: Sequence[Item], item: Item) -> bool:
    """A blank line ends a list that had none so far, unless the labels go on."""
    if item.style is None or item.style != run[0].style:
        return True
    if not item.lines[0].starts_block or len(run) < 2 or any(one.lines[0].starts_block for one in run[1:]):
        return False
    return item.label in {one.label for one in run}


def _in_sequence(labels: Sequence[str]) -> list[str] | None:
    """Numbers may be any. Other labels must be a run in some order, or they are initials or speakers."""
    count, lower = len(labels), sorted(label.lower() for label in labels)
    numbers = [str(number + 1) for number in range(count)]
    if not any(labels) or all(map(str.isdigit, labels)):
        return numbers if any(labels) else []
    start = ascii_lowercase.find(lower[0]) if count >= _LEAST_LETTERS else 0
    for run in (list(ascii_lowercase[start : start + count]), _ROMAN[:count], [f"s{number}" for number in numbers]):
        if sorted(run) == lower:
            return run if labels[0].islower() else [label.upper() for label in run]
    return None
