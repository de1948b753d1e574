"""The answer, from some orders and their scores, whose softmax is taken as their chance."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from posdiff.core.sets import Ints, Ranked, Solution
from posdiff.sequence.likelihood.search import Order


def as_order(slots: Ints) -> Order:
    return tuple(slots.argsort().tolist())


def likeliest(scores: Mapping[Order, float], orders: int) -> Solution:
    """An element's confidence is the chance of the orders that leave it where the best one has it."""
    ranked = [Ranked(np.argsort(order), scores[order]) for order in sorted(scores, key=scores.__getitem__)[::-1]]
    share = softmax([one.score for one in ranked]) @ np.array([one.slots == ranked[0].slots for one in ranked])
    return Solution.upright(ranked[0].slots, share.clip(max=1), ranked[:orders])
