"""The chance that each piece is in its right cell.

    chance = sigmoid(WHOLE . signs of the puzzle) sigmoid(OWN . signs of the piece)

The first is that the picture sits right in its frame, and the second that the piece sits right in the picture.
`python -m bench.fit_confidence` fits the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from posdiff.core.sets import ElementSet, Floats, Ints
from posdiff.nn.batch import SetBatch
from posdiff.puzzle.pieces import whole_views
from posdiff.puzzle.seams.rolls import lead_over_rolls, place_lead_over_rolls
from posdiff.puzzle.seams.search import Clues, Placement
from posdiff.puzzle.seams.sides import placed_mates

WHOLE = (-3.24, 1.3, 0.29, 0.39, 0.83, 1.93)
OWN = (1.53, 1.81, 0.89, 2.1, -0.48)
_SURE = 0.995
_LONGEST_LEAD = 30.0


class Signs(NamedTuple):
    whole: Floats  # [len(WHOLE)]
    own: Floats  # [pieces, len(OWN)]


class _Joins(NamedTuple):
    """By side, on a finished board."""

    mates: Ints
    touches: NDArray[np.bool_]

    @classmethod
    def of(cls, given: ElementSet, placement: Placement) -> "_Joins":
        batch = SetBatch([given])
        slots, turns = map(batch.packing.tensor, placement)
        return cls(*(own.numpy() for own in placed_mates(slots, turns, batch)))

    def chances(self, listed: Ints, log_mate: Floats) -> Floats:
        return (np.exp(log_mate) * (listed == self.mates[:, None])).sum(1) * self.touches

    def mean_by_piece(self, by_side: Floats) -> Floats:
        return (by_side.reshape(-1, 4).sum(1) / self.touches.reshape(-1, 4).sum(1, np.float32).clip(min=1)).clip(max=1)


def mean_seam_chance(given: ElementSet, placement: Placement, mates: Ints, log_mate: Floats) -> Floats:
    joins = _Joins.of(given, placement)
    return joins.mean_by_piece(joins.chances(mates, log_mate))


def signs(given: ElementSet, found: Sequence[Placement], clues: Clues, log_last: Floats) -> Signs:
    """Of the best placement, which comes before the islands'."""
    (slots, turns), joins = found[0], _Joins.of(given, found[0])
    agreement = np.mean([_agreeing(given, found[0], other) for other in found[1:] or found], 0)
    seam_chance = joins.mean_by_piece(joins.chances(clues.mates, log_last))
    block_share = _block_shares(joins, joins.chances(clues.mates, clues.log_mate) > 1 / 2)
    openness = _logit(np.exp(clues.log_open[~joins.touches]).mean())

    place_lead = 0 if clues.places is None or given.rotation else place_lead_over_rolls(given, slots, clues.places)
    leads = np.array([lead_over_rolls(given, slots, turns, clues.mates, clues.logits), place_lead])
    leads = np.arcsinh(leads.clip(_LONGEST_LEAD if given.pins else None, _LONGEST_LEAD))

    usual, size = _logit(seam_chance.mean()), np.log(len(given))
    whole = np.array([1, usual, *leads, openness, size])
    return Signs(whole, np.stack(np.broadcast_arrays(1, agreement, usual, block_share, size), 1))


def chances(seen: Signs, whole: ArrayLike = WHOLE, own: ArrayLike = OWN) -> Floats:
    return 1 / ((1 + np.exp(-seen.whole.dot(whole))) * (1 + np.exp(-seen.own.dot(own))))


def _agreeing(given: ElementSet, best: Placement, other: Placement) -> Floats:
    views = whole_views(*other, given.grid, given.rotation)
    return max(((slots == best[0]) & (turns == best[1]) for slots, turns in views), key=np.sum)


def _block_shares(joins: _Joins, sure: NDArray[np.bool_]) -> Floats:
    """The share of all pieces that each is joined to by sure seams. scipy's graphs take too long to import."""
    ends = np.stack([np.flatnonzero(sure), joins.mates[sure]]) // 4
    block = np.arange(len(sure) // 4)
    while (block[ends[0]] != block[ends[1]]).any():
        np.minimum.at(block, block[ends].max(0), block[ends].min(0))
        block = block[block]
    return np.bincount(block)[block] / len(block)


def _logit(chance: Floats) -> Floats:
    chance = np.clip(chance, 1 - _SURE, _SURE)
    return np.log(chance / (1 - chance))
