"""A user's text as spans of their input. A model reads a tidied copy of each, and the output is the spans, moved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

from posdiff.core.sets import Ints
from posdiff.io.text import tidy

Unit = Literal["auto", "sentence", "line", "paragraph"]


class Span(NamedTuple):
    start: int
    end: int

    def of(self, source: str) -> str:
        return source[self.start : self.end]


class Element(NamedTuple):
    span: Span
    reading: str  # what a model gets: tidied, with no bullet or label
    label: Span | None = None  # within `span`


@dataclass(frozen=True)
class Passage:
    """One text to order. Whatever lies between its elements stays where it is."""

    elements: Sequence[Element]
    pins: Mapping[int, int] = field(default_factory=dict)  # element -> rank, as the text itself says
    new_labels: Sequence[str] = ()  # first to last, for renumbering; none for an element that has no label

    @property
    def span(self) -> Span:
        return Span(self.elements[0].span.start, self.elements[-1].span.end)

    def key(self, source: str, slots: Ints) -> str | None:
        """The labels in the new order, as an exam's answer gives them: without those of the fixed sentences."""
        moved = [self.elements[index] for index in slots.argsort() if index not in self.pins]
        labels = [one.label.of(source) for one in moved if one.label]
        if not labels or len(set(labels)) < len(moved):
            return None
        return ("" if max(map(len, labels)) == 1 else " ").join(labels)

    def ordered(self, source: str, slots: Ints, renumber: bool = False) -> list[str]:
        new_labels, pieces = iter(self.new_labels), []
        for span, _, label in (self.elements[index] for index in slots.argsort()):
            if renumber and label:
                pieces.append(source[span.start : label.start] + next(new_labels) + source[label.end : span.end])
            else:
                pieces.append(span.of(source))
        return pieces


@dataclass(frozen=True)
class Request:
    """One text to order. Between them, the requests of a text file cover all of it."""

    place: str  # where it is, in words
    source: str = ""
    passage: Passage = field(default_factory=lambda: Passage([]))
    within: Span | None = None  # the part of the source that it writes; by default all
    error: str | None = None  # why it cannot be ordered
    content: list[Any] | None = None  # what the model gets, if not the elements' readings
    files: Sequence[Path] = ()  # others that were read for it

    @property
    def other_fields(self) -> dict[str, Any]:
        return {}

    def text(self, slots: Ints, renumber: bool = False) -> str:
        spans, pieces = [one.span for one in self.passage.elements], self.passage.ordered(self.source, slots, renumber)
        return replaced(self.source, self.within or Span(0, len(self.source)), spans, pieces)

    def written(self, slots: Ints, renumber: bool = False) -> str:
        return self.text(slots, renumber)


def listing(texts: Sequence[str], separator: str) -> tuple[str, Passage]:
    """A source that is nothing but these elements."""
    starts = accumulate((len(text) + len(separator) for text in texts), initial=0)
    elements = [Element(Span(start, start + len(text)), tidy(text)) for start, text in zip(starts, texts, strict=False)]
    return separator.join(texts), Passage(elements)


def replaced(source: str, within: Span, spans: Sequence[Span], pieces: Sequence[str]) -> str:
    """That part of the source, with a piece in the place of each span."""
    starts, ends = [within.start, *(span.end for span in spans)], [*(span.start for span in spans), within.end]
    return "".join(source[start:end] + piece for start, end, piece in zip(starts, ends, [*pieces, ""], strict=True))
