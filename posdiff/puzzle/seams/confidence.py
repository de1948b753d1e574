"""The chance that each piece is in its right cell.

    chance = sigmoid(WHOLE . signs of the puzzle) sigmoid(OWN . signs of the piece)

The first is that the picture sits right in its frame, and the second that the piece sits right in the picture.
`python -m bench.fit_confidence` fits the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from posdiff.core.sets import ElementSet, Floats
from posdiff.puzzle.pieces import whole_views
from posdiff.puzzle.seams.search import Placement

WHOLE = (-5.74, 1.7, -0.99, 1.95, 1.26)
OWN = (-0.32, 3.02, 0.09, 2.49, -0.08)
_SURE = 0.995
_LONGEST_LEAD = 30.0


class Signs(NamedTuple):
    whole: Floats  # [len(WHOLE)]
    own: Floats  # [pieces, len(OWN)]


def signs(given: ElementSet, found: Sequence[Placement], seam_chance: Floats, lead: float) -> Signs:
    """From the best placement and the islands', the mean chance of each piece's seams, and the lead over rolls."""
    agreement = np.mean([_agreeing(given, found[0], other) for other in found[1:] or found], 0)
    lead = _LONGEST_LEAD if given.pins else min(lead, _LONGEST_LEAD)
    usual, size = _logit(seam_chance.mean()), np.log(len(given))
    whole = np.array([1, agreement.mean(), usual, np.arcsinh(lead), size])
    return Signs(whole, np.stack(np.broadcast_arrays(1, agreement, _logit(seam_chance), usual, size), 1))


def chances(seen: Signs, whole: ArrayLike = WHOLE, own: ArrayLike = OWN) -> Floats:
    return 1 / ((1 + np.exp(-seen.whole.dot(whole))) * (1 + np.exp(-seen.own.dot(own))))


def _agreeing(given: ElementSet, best: Placement, other: Placement) -> Floats:
    views = whole_views(*other, given.grid, given.rotation)
    return max(((slots == best[0]) & (turns == best[1]) for slots, turns in views), key=np.sum)


def _logit(chance: Floats) -> Floats:
    chance = np.clip(chance, 1 - _SURE, _SURE)
    return np.log(chance / (1 - chance))
