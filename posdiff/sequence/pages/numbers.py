"""Whatever counts up through a document: its pages, headings, figures, equations and lists.

A number that several pages have, as when a list starts again, says less about each of them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from posdiff.core.sets import Floats
from posdiff.sequence.pages.layout import EDGE_LINES, Page, without_digits

Number = tuple[int, ...]  # 3.2 is (3, 2)
Series = dict[int, list[Number]]  # by page, from the top down

_LETTERED = 100  # appendices follow the sections
_FRONT_MATTER = -100  # and roman page numbers come before the others
_ROMAN = {"i": 1, "v": 5, "x": 10}
_DOTTED = r"(?:\d{1,2}|[A-H](?=\.\d))(?:\.\d{1,2}){0,2}"
_STATEMENTS = "Theorem|Lemma|Proposition|Corollary|Definition|Remark|Claim|Fact|Example|Assumption"
_CAPTIONS = "Figure|Fig|Table|Algorithm|Chart|Exhibit|Chapter|Step|Part|Item|Note|Schedule|Annex"
_HEADING = re.compile(rf"(?:Section |SECTION |Appendix )?({_DOTTED}|(?<=Appendix )[A-H])\.? ?[A-Z][a-zA-Z’' -]{{2}}")
_NAMED = re.compile(rf"({_STATEMENTS}|{_CAPTIONS})\.? ({_DOTTED})(?:[.:](?!\d)|$| \(| [A-Z])", re.IGNORECASE)
_OTHERS = {
    "article": re.compile(r"^(?:ARTICLE |Article |PART )?([IVX]{1,5})(?:\. [A-Z]|$| [A-Z]{3})"),
    "appendix": re.compile(r"^(?:Appendix |APPENDIX )?([A-H])\.? [A-Z][a-zA-Z -]{4,60}$"),
    "equation": re.compile(rf"(?:^| )\(({_DOTTED}|1\d\d)\)$"),
    "reference": re.compile(r"^\[(\d{1,3})\] [A-Z]"),
    "footnote": re.compile(r"^(\d{1,2})[A-Z][a-z]+ "),
    "item": re.compile(r"^\(?([a-z])[.)] \S"),
}
_MENTION = re.compile(rf"({_STATEMENTS}) ({_DOTTED})|\(({_DOTTED})\)")


def _roman(letters: str) -> int:
    values = [_ROMAN[letter] for letter in letters.lower()]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def _number(text: str) -> Number:
    return tuple(int(part) if part.isdigit() else _LETTERED + ord(part.lower()) for part in text.split("."))


def page_numbers(pages: Sequence[Page]) -> Series:
    """Of the numbers at a page's edges, the one in the place where most pages count up."""
    places = defaultdict[object, dict[int, int]](dict)
    for index, page in enumerate(pages):
        for place, value in _at_the_edges(page.lines):
            places[place].setdefault(index, value)
    best: dict[int, tuple[float, int]] = {}
    for place, values in places.items():
        counts = Counter(values.values())
        fitting = [
            at for at, one in values.items() if counts[one] < 3 and any(one + step in counts for step in (-2, -1, 1, 2))
        ]
        support = len({values[at] for at in fitting})
        if support >= max(2, len(values) / 2, len(pages) / 5 * (place != "roman")):
            for at in fitting:
                best[at] = max(best.get(at, (0, 0)), (support, values[at]))
    return {at: [(value,)] for at, (_, value) in best.items()}


def _at_the_edges(lines: list[str]) -> Iterator[tuple[object, int]]:
    """Each number, under each description of its place."""
    for side, edge in enumerate((lines[:EDGE_LINES], lines[::-1][:EDGE_LINES])):
        for depth, line in enumerate(edge):
            if re.fullmatch(r"\W*[ivx]{1,6}\W*", line) and not depth:
                yield "roman", _FRONT_MATTER + _roman(without_digits(line))
            for at, found in enumerate(re.finditer(r"(?<![\d.])\d{1,4}(?!\.?\d)", line)):
                if without_digits(line) or not at:
                    yield (side, without_digits(line)[:20], at), int(found[0])
                if not depth and (found.end() == len(line) or (found.start() == 0 and line[found.end()] == " ")):
                    yield side, int(found[0])


def labels(pages: Sequence[Page]) -> dict[str, Series]:
    found = defaultdict[str, Series](lambda: defaultdict(list))
    for index, page in enumerate(pages):
        for line in page.body:
            if heading := _HEADING.match(line):
                found["section"][index].append(_number(heading[1]))
            if (named := _NAMED.match(line)) and line[0].isupper():
                found[named[1][:3].lower()][index].append(_number(named[2]))
                if named[1] in _STATEMENTS:
                    found["statement"][index].append(_number(named[2]))
            for name, pattern in _OTHERS.items():
                if match := pattern.search(line):
                    number = (_roman(match[1]),) if name == "article" else _number(match[1])
                    found["section" if name == "appendix" else name][index].append(number)
    return found


def _follows(first: Number, second: Number) -> bool:
    """2.3 is followed by 2.3.1, 2.4, 3 and 3.1."""
    steps = [(*first[:depth], first[depth] + 1) for depth in range(len(first))]
    return second in [(*first, 1), *steps, *((*step, 1) for step in steps)]


def compared(series: Series, count: int) -> tuple[Floats, Floats]:
    """[pages, pages] each: that the first page's numbers are the lower, from -1 to 1; and that the second goes on."""
    carries_on = np.zeros((count, count))
    pages_with = Counter(number for numbers in series.values() for number in set(numbers))
    ranks = {number: rank for rank, number in enumerate(sorted(pages_with))}
    shares = np.zeros((count, len(ranks)))
    for page, numbers in series.items():
        for number in numbers:
            shares[page, ranks[number]] = pages_with[number] ** -2.0
    shares /= shares.sum(1, keepdims=True).clip(min=1)
    lower = shares @ np.sign(np.arange(len(ranks)) - np.arange(len(ranks))[:, None]) @ shares.T
    for (first, ours), (second, theirs) in permutations(series.items(), 2):
        last, opening = (ours[-1], max(ours)), (theirs[0], min(theirs))
        carries_on[first, second] = np.mean(
            [_follows(a, b) / (pages_with[a] * pages_with[b]) ** 0.5 for a, b in zip(last, opening, strict=True)]
        )
    return lower, carries_on


def mentions(pages: Sequence[Page], found: dict[str, Series]) -> Floats:
    """[pages, pages]: 1 where the second cites an equation or a statement of the first."""
    homes = {(name, one): at for name, series in found.items() for at, numbers in series.items() for one in numbers}
    cites = np.zeros((len(pages), len(pages)))
    for index, page in enumerate(pages):
        for name, statement, equation in _MENTION.findall(" ".join(page.body)):
            if (home := homes.get((name[:3].lower() or "equation", _number(statement or equation)))) is not None:
                cites[home, index] = 1
    return cites - cites.T
