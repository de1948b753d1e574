"""Which orders a language model reads: those of a beam search, or those that another model proposes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from posdiff.core.sets import Floats
from posdiff.sequence.likelihood.prefixes import Prefix, Reader

Order = tuple[int, ...]  # elements, first to last


@dataclass(frozen=True)
class Text:
    start: list[int]
    openings: list[list[int]]  # each sentence's tokens where it comes first
    followers: list[list[int]]  # and where it comes after a space
    end: list[int]

    def __len__(self) -> int:
        return len(self.openings)

    def last_tokens(self, order: Order) -> list[int]:
        tokens = (self.followers if len(order) > 1 else self.openings)[order[-1]]
        return tokens + self.end if len(order) == len(self) else tokens

    def read(self, reader: Reader, known: dict[Order, Prefix], orders: Sequence[Order]) -> dict[Order, Prefix]:
        """Each is one sentence longer than one that is known, or that comes before it."""
        new: dict[Order, Prefix] = {}
        for order in orders:
            new[order] = Prefix(self.last_tokens(order), (known if order[:-1] in known else new)[order[:-1]])
        reader.read(list(new.values()))
        return new


def beginnings(order: Order) -> set[Order]:
    return {order[:length] for length in range(1, len(order) + 1)}


def affordable(text: Text, orders: Sequence[Order], work: int) -> list[Order]:
    """The first of `orders`, and as many more as can be read in `work` tokens."""
    seen: set[Order] = set()
    for count, order in enumerate(orders):
        new = beginnings(order) - seen
        seen |= new
        if (work := work - sum(len(text.last_tokens(one)) for one in new)) < 0:
            return list(orders[: max(count, 1)])
    return list(orders)


def log_likelihoods(reader: Reader, text: Text, orders: Sequence[Order]) -> list[float]:
    # Sorting goes depth first, so a pass needs the keys of few ancestors.
    known = text.read(reader, {(): Prefix(text.start)}, sorted({one for order in orders for one in beginnings(order)}))
    return [known[order].log_likelihood for order in orders]


def shared_words(sentences: Sequence[str]) -> Floats:
    """[i, j]: the cosine of their words, with the rarer counting for more."""
    bags = [set(re.findall(r"\w+", sentence.casefold())) for sentence in sentences]
    counts = Counter(word for bag in bags for word in sorted(bag))
    vectors = np.array([[word in bag for word in counts] for bag in bags]) / np.sqrt([*counts.values()])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return vectors @ vectors.T


def beam_search(
    reader: Reader, text: Text, nearness: Floats, pinned: dict[int, int], width: int, branches: int
) -> dict[Order, float]:
    """Whole orders and their log-likelihoods. `pinned` maps a place to its element.

    Prefixes hold different sentences, so they are ranked by how much likelier they make them than they usually are:

        gain = log p(prefix) - sum over its sentences of their mean log p after other prefixes

    Nothing is known of that at the first step, so every opening is kept for one more.
    """

    def choices(order: Order) -> list[int]:
        if len(order) in pinned:
            return [pinned[len(order)]]
        free = sorted(set(range(len(text))) - {*order, *pinned.values()})
        return sorted(free, key=lambda element: -nearness[order[-1], element])[:branches] if order else free

    beam: dict[Order, Prefix] = {(): Prefix(text.start)}
    alone, in_context = {}, defaultdict(list)
    for place in range(len(text)):
        grown = text.read(reader, beam, [(*order, element) for order in beam for element in choices(order)])
        for order, prefix in grown.items():
            if place:
                in_context[order[-1]].append(prefix.added_log_likelihood)
            else:
                alone[order[-1]] = prefix.added_log_likelihood
        usual = alone | {element: fmean(found) for element, found in in_context.items()}
        gains = {order: prefix.log_likelihood - sum(usual[at] for at in order) for order, prefix in grown.items()}
        beam = {order: grown[order] for order in sorted(gains, key=gains.__getitem__)[-width if place else 0 :]}
    return {order: prefix.log_likelihood for order, prefix in beam.items()}
