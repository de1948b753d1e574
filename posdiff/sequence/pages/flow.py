"""How text runs on from the end of one page to the start of another."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from posdiff.core.sets import Floats
from posdiff.sequence.pages.layout import Page

_WORD = re.compile(r"[^\W\d_]{2,}")
_PROSE_WORDS = 6  # in a line
_FULL_LINE = 0.8  # of the usual length
_ENDED = re.compile(r"[.!?:;][)\"”’]*$")
_FLOAT = re.compile(r"(Figure|Fig\.|Table|Algorithm) \d+[.:]")
_FOOTNOTE = re.compile(r"(\d{1,2}\.? ?|[*∗†] ?)([A-Z][a-z]* |http)")
_LAST_LINES, _CAPTION_WITHIN = 6, 40
_DEFINED = re.compile(r"\(([A-Z][A-Za-z]*[A-Z])s?\)|[“\"]([A-Z][\w -]{2,30})[,.]?[”\"]")


def _is_prose(line: str) -> bool:
    return len(_WORD.findall(line)) >= _PROSE_WORDS


def ends_of(page: Page) -> tuple[str, str]:
    """The first and the last line of its running text: below any figure, and above any footnote."""
    lines, first, last = page.body, 0, len(page.body)
    captions = [at for at, line in enumerate(lines[:_CAPTION_WITHIN]) if _FLOAT.match(line)]
    if captions and sum(map(_is_prose, lines[: captions[0]])) < 2:
        first = next(
            (
                at + 1
                for at in range(captions[0], last)
                if _ENDED.search(lines[at]) and len(lines[at]) < _FULL_LINE * _usual(lines)
            ),
            captions[0] + 1,
        )
    notes = [at for at in range(max(1, last - _LAST_LINES), last) if _FOOTNOTE.match(lines[at])]
    if notes and (not _ENDED.search(lines[notes[0] - 1]) or lines[notes[0]][1].isalpha()):
        last = notes[0]
    return (lines[first], lines[last - 1]) if first < last else ("", "")


def _usual(lines: list[str]) -> float:
    return float(np.quantile(list(map(len, lines)), 0.8)) if lines else 0


def breaks(pages: Sequence[Page]) -> tuple[Floats, Floats, Floats]:
    """Whether each page begins within a sentence, whether it ends within one, and [pages, pages] that the words fit.

    They fit if they stand side by side elsewhere in the document, or make one of its words.
    """
    firsts, lasts = zip(*map(ends_of, pages), strict=True)
    begins = [bool(re.match(r"\(?[a-z]{2}|a ", line)) for line in firsts]
    ends = [
        bool(re.search(r"[a-zA-Z,-]$", line)) and len(line) >= _FULL_LINE * _usual(page.body) and _is_prose(line)
        for line, page in zip(lasts, pages, strict=True)
    ]
    words = _WORD.findall(" ".join(line for page in pages for line in page.lines).lower())
    singles, doubles, fit = Counter(words), Counter(pairwise(words)), np.zeros((len(pages), len(pages)))
    openings = [(_WORD.findall(line.lower()) or [""])[0] for line in firsts]
    for index in np.flatnonzero(ends):
        last = _WORD.findall(lasts[index].lower())[-1]
        for other, first in enumerate(openings):
            together = singles[last + first] if lasts[index].endswith("-") and first else doubles[last, first]
            fit[index, other] = np.log1p(together * len(words) / (singles[last] * max(singles[first], 1)))
    return np.array(begins, float), np.array(ends, float), fit


def likeness(pages: Sequence[Page], share: float) -> Floats:
    """[pages, pages]: of the last `share` of one and the first of another, by tf-idf, less what is usual for each."""
    words = [re.findall(r"[^\W\d_]+|\d+", " ".join(page.body).lower()) for page in pages]
    terms = [[*zip(one), *pairwise(one)] for one in words]
    pages_with = Counter(term for one in terms for term in set(one))
    columns = {term: at for at, term in enumerate(term for term, count in pages_with.items() if count > 1)}

    def vectors(parts: list[list[str]]) -> csr_array:
        cells = [
            (np.log1p(count) * np.log((len(pages) + 1) / pages_with[term]), row, columns[term])
            for row, part in enumerate(parts)
            for term, count in Counter([*zip(part), *pairwise(part)]).items()
            if term in columns
        ]
        values, rows, cols = np.array(cells).reshape(-1, 3).T
        values = values / np.sqrt(np.bincount(rows.astype(int), values**2) + 1)[rows.astype(int)]
        return csr_array((values, (rows.astype(int), cols.astype(int))), (len(pages), len(columns) + 1))

    lengths = [round(share * len(one)) for one in words]
    tails = vectors([one[len(one) - length :] for one, length in zip(words, lengths, strict=True)])
    heads = vectors([one[:length] for one, length in zip(words, lengths, strict=True)])
    return centred(np.sqrt((tails @ heads.T).toarray()))


def centred(scores: Floats) -> Floats:
    """Less the mean of the row and of the column, without the diagonal."""
    others, count = scores - np.diag(scores.diagonal()), max(len(scores) - 1, 1)
    return others - (others.sum(0) + others.sum(1)[:, None]) / (2 * count)


def definitions(pages: Sequence[Page]) -> Floats:
    """[pages, pages], from -1 to 1: how far the second uses terms that the first defines, as in (the "Company")."""
    texts = [" ".join(page.body) for page in pages]
    defined = [{short or quoted for short, quoted in _DEFINED.findall(text)} for text in texts]
    uses = np.log1p(
        [
            [sum(term in text for term in terms - theirs) for text, theirs in zip(texts, defined, strict=True)]
            for terms in defined
        ]
    )
    return np.tanh(uses - uses.T)
