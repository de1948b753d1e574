"""The chance that each piece is in its right cell has two factors.

One is that the picture sits right in its frame, and the other that the piece sits right in the picture.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from posdiff.core.calibration import factor, logit
from posdiff.core.sets import ConfidenceFeatures, ElementSet, Floats, Ints
from posdiff.puzzle.decoder.rolls import lead_over_rolls, place_lead_over_rolls
from posdiff.puzzle.decoder.search import Placement
from posdiff.puzzle.metrics import has_twin, looks
from posdiff.puzzle.pieces import whole_views
from posdiff.puzzle.seams.evidence import Joins, SeamEvidence

# Before calibration: the frame is right if no roll comes near it, and a piece if seams are likely and islands agree.
_PRIOR = (0.0, 0.0, 2.0, 0.0, 0.0, 0.0), (-3.0, 3.0, 1.0, 0.0, 0.0)
_LEAST_DOUBT = 0.005
_LONGEST_LEAD = 30.0
_FEW_PIECES, _MANY_ALIKE = 30, 0.1
_ROLL_RISK = 0.12  # however sure the seams, a board without a clear lead over its rolls keeps this much doubt
_CLEAR_LEAD, _LONG_LINE = 2.0, 12  # in logits, for lines of so many seams


def confidence_features(seams: SeamEvidence, found: Sequence[Placement]) -> ConfidenceFeatures:
    """Of the best placement, which comes before the islands'."""
    given, (slots, turns) = seams.given, found[0]
    joins = Joins.of(given, slots, turns)
    look = looks(given)
    agreement = np.mean([_agreeing(given, look, found[0], other) for other in found[1:] or found], 0)
    seam_logit = logit(seams.mean_chance(slots, turns).mean(), _LEAST_DOUBT)
    block_share = _block_shares(joins, joins.chances(seams.mates, seams.log_mate) > 1 / 2)
    openness = logit(np.exp(seams.log_open[~joins.touches]).mean(), _LEAST_DOUBT)

    place_lead = 0 if seams.places is None or given.rotation else place_lead_over_rolls(given, slots, seams.places)
    leads = np.array([lead_over_rolls(given, slots, turns, seams.mates, seams.logits), place_lead])
    leads = leads.clip(_LONGEST_LEAD if given.pins else -_LONGEST_LEAD, _LONGEST_LEAD)
    ceiling = 1 - _ROLL_RISK * (leads[0] < _clear_lead(len(given)))

    picture = factor(len(given), seam_logit, *np.arcsinh(leads), openness)
    piece = factor(len(given), agreement, seam_logit, block_share)
    return ConfidenceFeatures(_kind(look), [picture, piece], _PRIOR, float(ceiling))


def _clear_lead(pieces: int) -> float:
    """A line's strength is a mean over about sqrt(pieces) seams, so its error grows as the board shrinks."""
    return _CLEAR_LEAD * max(1.0, _LONG_LINE / pieces**0.5) ** 0.5


def _kind(look: Ints) -> str:
    """Each is calibrated apart. Blank pieces share their seams' chances, and a few pieces have few seams to go by."""
    if has_twin(look).mean() > _MANY_ALIKE:
        return "search, with blank pieces"
    return "search, with few pieces" if len(look) <= _FEW_PIECES else "search"


def _agreeing(given: ElementSet, look: Ints, best: Placement, other: Placement) -> Floats:
    """Whether the other shows the same in each piece's cell."""
    shown, agreements = np.empty(given.grid.cells, int), []
    for slots, turns in whole_views(*other, given.grid, given.rotation):
        shown[:], shown[slots] = -1, 4 * look + turns
        agreements.append(shown[best[0]] == 4 * look + best[1])
    return max(agreements, key=np.sum)


def _block_shares(joins: Joins, sure: NDArray[np.bool_]) -> Floats:
    """The share of all pieces that each is joined to by sure seams. scipy's graphs take too long to import."""
    ends = np.stack([np.flatnonzero(sure), joins.mates[sure]]) // 4
    block = np.arange(len(sure) // 4)
    while (block[ends[0]] != block[ends[1]]).any():
        np.minimum.at(block, block[ends].max(0), block[ends].min(0))
        block = block[block]
    return np.bincount(block)[block] / len(block)
