"""Which pieces were flipped. The model scores the pieces together with their mirror images:

    vote[i, j] = chance that i lies beside j - chance that i lies beside j's mirror image

Groups of pieces are then joined, strongest summed vote first, each flipped as that vote says.
"""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.sets import Floats, Ints

_ROUNDS = 8
_SHARPNESS = 4  # the power of a chance in a vote, so that many faint likenesses do not outvote one sure seam


def flips(piece_of: Ints, mates: Ints, logits: Floats) -> NDArray[np.bool_]:
    """The fewest that make all pieces agree.

    Args:
        piece_of: [2 N]: i for piece i, and N + i for its mirror image, in the order in which they were scored.
        mates, logits: [8 N, K], by side.
    """
    count = len(piece_of) // 2
    first, second = np.broadcast_arrays(np.repeat(piece_of, 4)[:, None], piece_of[mates // 4])
    # A side fits its own mirror image perfectly.
    weights = np.exp(logits - logits.max(where=first % count != second % count, initial=0), dtype=np.float64)
    weights[first % count == second % count] = 0
    for _ in range(_ROUNDS):
        scales = (weights.sum(1) + np.finfo(float).tiny) ** -0.5
        weights *= scales[:, None] * scales[mates]
    votes = np.zeros((count, count))
    np.add.at(
        votes, (first % count, second % count), weights**_SHARPNESS * np.where(first // count == second // count, 1, -1)
    )
    votes += votes.T

    group, flipped = np.arange(count), np.zeros(count, bool)
    for _ in range(count - 1):
        kept, joining = np.unravel_index(np.abs(votes).argmax(), votes.shape)
        sign = np.sign(votes[kept, joining])
        flipped[group == joining] ^= sign < 0
        group[group == joining] = kept
        votes[kept] = votes[:, kept] = votes[kept] + sign * votes[joining]
        votes[joining] = votes[:, joining] = votes[kept, kept] = 0
    return flipped ^ (2 * flipped.sum() > count)
