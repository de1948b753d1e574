"""How far into an English document a page lies, by the parts that papers, contracts, reports and talks usually have."""

import re
from collections.abc import Sequence

import numpy as np

from posdiff.core.sets import Floats
from posdiff.sequence.pages.layout import Page

_HEADING = r"^(?:[\dIVX]{{1,4}}\.? )?(?:{})\b.{{0,25}}$"
# A pattern, its place from 0 to 1, and its weight.
_PARTS = [
    (_HEADING.format("abstract"), -0.1, 6),
    (r"^(keywords|editors?):|^ex(hibit |-)[\d(]|^execution (copy|version)|^dear .{0,40}$|^ladies and gentlemen", 0, 3),
    (r"^(this|the) .{0,90}agreement.{0,120}(made|entered into|effective as|dated)|^whereas|^now,? therefore", 0, 3),
    (r"^proceedings of the .{0,60}$|corresponding author", 0.05, 0.5),
    (_HEADING.format("(table of )?contents|agenda|outline|preface|foreword|executive summary"), 0.05, 3),
    (_HEADING.format("introduction|summary|statement of need|motivation|our contributions?"), 0.05, 2),
    (_HEADING.format("related works?|background|preliminaries|notation|definitions|problem"), 0.2, 1.5),
    (r"\bin this (paper|work),? we|we propose|our (main )?contribution|organi[sz]ed as follows", 0.15, 0.7),
    (_HEADING.format("experiments?|experimental|results|evaluation|simulations?"), 0.55, 1),
    (r"injunctive|irreparabl|return or destr", 0.55, 0.7),
    (r"governing law|governed by|severab|entire agreement|successors and assigns|no waiver|miscellaneous", 0.7, 1),
    (_HEADING.format("conclusions?|concluding|discussion|future work"), 0.7, 2),
    (_HEADING.format("acknowledge?ments?"), 0.73, 2),
    (r"counterparts?\b", 0.8, 1),
    (_HEADING.format("references|bibliography"), 0.76, 2),
    (r"in witness whereof|very truly yours|sincerely|^(by|name|title|its): ", 1, 1.5),
    (r"^(appendix|annex|schedule|exhibit) [a-h]\b.{0,60}$|^supplementary|^([a-h](\.\d)?\.? )proofs? of", 1.1, 2),
    (r"^proof\b|completes the proof", 0.9, 0.5),
    (r"^(thank you|thanks|questions|the end)\W*$", 1.1, 3),
]
_CITATION = re.compile(r"\d+ ?[–-]+ ?\d+, (19|20)\d\d\.|\((19|20)\d\d[a-z]?\)\.|, (19|20)\d\d[a-z]?\.$|arXiv|doi", re.M)
_CITATIONS, _BIBLIOGRAPHY = 6, (0.85, 3)  # that make a page one; its place and weight
_PLAIN_PAGE = 0.45, 1


def places(pages: Sequence[Page]) -> Floats:
    def place(text: str) -> float:
        found = [(at, weight) for pattern, at, weight in _PARTS if re.search(pattern, text, re.I | re.M)]
        found += [_PLAIN_PAGE, *[_BIBLIOGRAPHY] * (len(_CITATION.findall(text)) >= _CITATIONS)]
        return float(np.average([at for at, _ in found], weights=[weight for _, weight in found]))

    return np.array([place("\n".join(page.body)) for page in pages])
