"""The answer, from some orders and their scores, whose softmax is taken as their chance."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy.special import softmax

from posdiff.core.sets import Ints, Ranked, Solution
from posdiff.sequence.likelihood.search import Order

Choice = Literal["likeliest", "nearest"]


def as_order(slots: Ints) -> Order:
    return tuple(slots.argsort().tolist())


def chosen(
    scores: Mapping[Order, float], orders: int, choice: Choice, guessed: Mapping[Order, float] | None = None
) -> Solution:
    """An element's confidence is the chance of the orders that leave it where the chosen one has it.

    The nearest order has the least expected sum of (its rank - the true rank)², and so the highest expected Spearman.
    Orders whose scores are `guessed` have their chance too, but are neither chosen nor listed.
    """
    ranked = [Ranked(np.argsort(order), scores[order]) for order in sorted(scores, key=scores.__getitem__)[::-1]]
    every = [*ranked, *(Ranked(np.argsort(order), score) for order, score in (guessed or {}).items())]
    chance, slots = softmax([one.score for one in every]), np.array([one.slots for one in every])
    if choice == "nearest":
        ranked.insert(0, ranked.pop(np.square(slots[: len(ranked)] - chance @ slots).sum(1).argmin()))
    return Solution.upright(ranked[0].slots, (chance @ (slots == ranked[0].slots)).clip(max=1), ranked[:orders])
