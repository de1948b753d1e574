"""A text's lines, with what Markdown says of them: what must move whole, and what must not move."""

import re
import textwrap
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt

from posdiff.io.text import tidy
from posdiff.sequence.readers.spans import Span

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_WHOLE = ("fence", "code_block", "table_open", "html_block", "blockquote_open")
_FIXED = ("heading_open", "hr")


class Line(NamedTuple):
    """A line that is not blank. Code, a table or a quotation is one line, together with one that introduces it."""

    span: Span
    starts_block: bool  # whether a blank line or a heading is above it
    is_whole: bool = False  # whether it must not be split


def read_lines(source: str) -> list[Line]:
    """Headings and rules are left out, so they stay where they are."""
    rows = source.split("\n")
    starts = list(accumulate((len(row) + 1 for row in rows), initial=0))
    last_rows, fixed = _blocks(source, rows)
    lines, row, after_gap = list[Line](), 0, True
    while row < len(rows):
        last = last_rows.get(row, row)
        span = Span(starts[row], starts[last + 1] - 1)
        if row in fixed or not tidy(span.of(source)):
            after_gap = True
        elif row in last_rows and lines and _introduces(source, lines[-1].span, span):
            lines[-1], after_gap = Line(Span(lines[-1].span.start, span.end), lines[-1].starts_block, True), False
        else:
            lines.append(Line(span, after_gap, row in last_rows))
            after_gap = False
        row = last + 1
    return lines


def _blocks(source: str, rows: list[str]) -> tuple[dict[int, int], set[int]]:
    """The last row of each block that moves whole, by its first; and the rows that stay."""
    last_rows, fixed = dict[int, int](), set[int]()
    for token in _MARKDOWN.parse(textwrap.dedent(source)):
        first, end = token.map or (0, 0)
        if token.type in _FIXED and token.level == 0:
            fixed.update(range(first, end))
        # Prose may indent its first line, and then goes on below it.
        elif token.type in _WHOLE and not (
            token.type == "code_block" and end - first == 1 and "".join(rows[end : end + 1])
        ):
            last = max((row for row in range(first, end) if rows[row].strip()), default=first)
            last_rows.setdefault(first, last)
    return last_rows, fixed


def _introduces(source: str, line: Span, block: Span) -> bool:
    return line.of(source).rstrip().endswith(":") and not source[line.end : block.start].strip()


def cuts_markup(paragraph: str, at: int) -> bool:
    """Whether this place lies within a link, emphasis or inline code."""
    return bool(re.search(r"[`*_\[<]", paragraph)) and _marks(paragraph[:at]) + _marks(paragraph[at:]) != _marks(
        paragraph
    )


def _marks(text: str) -> int:
    children = _MARKDOWN.parseInline(text)[0].children or []
    return sum(token.type not in ("text", "softbreak", "hardbreak") for token in children)
