"""A page's lines, as its margins and its body."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

EDGE_LINES = 3
_RUNNING_SHARE = 0.3  # of the pages, as odd and even ones may differ
_ONLY_A_NUMBER = re.compile(r"(page )?\W*([A-Z]-)?(\d{1,4}|[ivx]{1,6})?( ?(of|/) ?\d+)?\W*", re.IGNORECASE)


class Page(NamedTuple):
    lines: list[str]
    body: list[str]  # without running heads, footers and page numbers


def without_digits(line: str) -> str:
    return re.sub(r"[\d\W]+", "", line).lower()


def laid_out(texts: Sequence[str]) -> list[Page]:
    pages = [text.splitlines() for text in texts]
    counts = Counter(
        one for lines in pages for one in set(map(without_digits, lines[:EDGE_LINES] + lines[-EDGE_LINES:]))
    )
    running = {one for one, count in counts.items() if count >= max(2, _RUNNING_SHARE * len(pages))}

    def is_margin(line: str) -> bool:
        return without_digits(line) in running or bool(_ONLY_A_NUMBER.fullmatch(line))

    def body(lines: list[str]) -> list[str]:
        inner = range(EDGE_LINES, len(lines) - EDGE_LINES)
        return [line for at, line in enumerate(lines) if at in inner or not is_margin(line)]

    return [Page(lines, body(lines)) for lines in pages]
