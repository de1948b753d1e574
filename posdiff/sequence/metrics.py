"""How well two orders of a sequence agree."""

import numpy as np

from posdiff.core.sets import Ints
from posdiff.core.task import Score, Scores


def order_scores(predicted: Ints, true: Ints) -> Scores:
    """Both give the rank of each element. One element has no pairs, so it has no weight in those metrics."""
    size, shift = len(true), predicted - true
    pairs = size * (size - 1)
    tau = float((np.sign(predicted[:, None] - predicted) * np.sign(true[:, None] - true)).sum() / max(pairs, 1))
    spearman = float(1 - 6 * (shift**2).sum() / max(pairs * (size + 1), 1))
    right, paired = float((shift == 0).mean()), float(size > 1)
    return {
        "acc": Score(right),
        "acc_sentence": Score(right, size),
        "pmr": Score(float(right == 1), yes_or_no=True),
        "tau": Score(tau, paired),
        "spearman": Score(spearman, paired),
        "pairwise": Score((1 + tau) / 2, paired),
        "distance": Score(float(np.abs(shift).mean())),
    }
