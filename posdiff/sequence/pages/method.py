"""The method `pages`: a weighted sum of the cues. The weights are rough log odds."""

from typing import Literal

import numpy as np

from posdiff.core.method import Method, MethodConfig, Parts
from posdiff.core.sets import Batch, ElementSet, Floats, Ints, Solution
from posdiff.sequence.arranging import PairScores, arranged
from posdiff.sequence.frames import distances, greys
from posdiff.sequence.pages import flow, numbers, parts
from posdiff.sequence.pages.layout import laid_out

# For one page coming anywhere before another. A page is in N - 1 such pairs, so these are divided by sqrt N.
BEFORE = {"page number": 24, "section": 4, "label": 3, "mention": 1, "place": 14, "definition": 0.5}
# For one coming straight after another.
NEXT = {
    "page number": 20, "section": 2.5, "label": 2, "sentence": 2, "words": 0.6, "whole": 6, "ends": 6, "picture": 1,
}  # fmt: skip
_NEAR_THE_BREAK = 0.25  # of a page's words
_NOISE = 1.0


class PagesConfig(MethodConfig):
    kind: Literal["pages"] = "pages"

    reads = ("captioned image",)

    def build(self, parts: Parts) -> "Pages":
        return Pages()


class Pages(Method):
    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [arranged(weighed(*cues(given)), given, _NOISE, orders) for given in batch.sets]

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float:
        scores = weighed(*cues(given))
        return scores.of(rival.argsort()) - scores.of(solution.slots.argsort())


def weighed(before: dict[str, Floats], following: dict[str, Floats]) -> PairScores:
    earlier = np.sum([BEFORE[name] * cue for name, cue in before.items()], 0)
    joins = np.sum([NEXT[name] * np.pad(cue, (0, len(earlier) + 1 - len(cue))) for name, cue in following.items()], 0)
    return PairScores(joins, earlier / (2 * len(earlier) ** 0.5))


def cues(given: ElementSet) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Under the names in `BEFORE`, and in `NEXT`."""
    pages, count = laid_out([text or "" for _, text in given.elements]), len(given)
    labels, before, following = numbers.labels(pages), {}, {}
    before["mention"] = numbers.mentions(pages, labels)
    groups = {"page number": [numbers.page_numbers(pages)], "section": [labels.pop("section", {})]}
    for name, all_series in (groups | {"label": [{}, *labels.values()]}).items():
        before[name], following[name] = np.sum([numbers.compared(series, count) for series in all_series], 0)
    places = parts.places(pages)
    before |= {"place": places - places[:, None], "definition": flow.definitions(pages)}

    begins, ends, following["words"] = flow.breaks(pages)
    following["sentence"] = np.outer(np.r_[ends, 0], np.r_[begins, 0])
    following["sentence"][-1] -= np.r_[begins, 0]
    following["sentence"][:, -1] -= np.r_[ends, 0]
    following |= {"whole": flow.likeness(pages, 1), "ends": flow.likeness(pages, _NEAR_THE_BREAK)}
    images = [image for image, _ in given.elements]
    if None not in images and not all(page.body for page in pages):
        following["picture"] = flow.centred(-distances(greys(images), 1 / 2))
    return before, following
