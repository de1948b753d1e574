"""What the search in C++ is told of one puzzle, and how long it may take."""

from itertools import count

import numpy as np
import torch

from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.sets import Ints
from posdiff.io.console import progress
from posdiff.puzzle.seams.evidence import SeamEvidence
from posdiff_kernels import _C

_HOPELESS = -11.0  # log chances: a seam this unlikely is as bad as one that is no candidate at all
_NEUTRAL = -3.0  # with pieces missing, a seam less likely than this is worse than none
_LEAST_OPEN = -6.0
_FRAME_WEIGHT = 0.5  # a seam is the word of two sides, and the frame of one
_INDEPENDENT_PLACES, _PLACES_PER_DOUBT = 9, 2
_CHILDREN, _MOVES_PER_PIECE = 1 / 12, 2  # of an island, for each unit of patience
_LARGE_ISLANDS, _LARGE_PATIENCE = 2, 1 / 4
_MOST_ANNEALED = 3200  # pieces that count towards the moves; on larger boards a move costs more and mends less

Placement = tuple[Ints, Ints]  # slots and turns


def search(seams: SeamEvidence, start: Placement, patience: int, islands: int) -> list[Placement]:
    """The best placement, and then what each island found.

    fitness = sum over seams of log p(seam) + frame weight sum over outer sides of log p(open)
            + place weight sum over pieces of log p(row) p(column)
    """
    given = seams.given
    pinned = np.isin(np.arange(len(given)), list(given.pins))
    seam_cost = 0.0 if len(given) == given.grid.cells else _NEUTRAL - _HOPELESS
    gains = seams.log_mate - _HOPELESS
    gains[(seams.mates - np.arange(len(gains))[:, None]) % given.possible_turns.step > 0] = 0
    problem = (*start, pinned, seams.mates, gains, seam_cost, *given.grid, given.rotation)
    square = len(given.possible_turns) == 4
    if is_large := len(given) > LARGE_PUZZLE:
        islands, patience = _LARGE_ISLANDS, int(patience * _LARGE_PATIENCE)

    # A hole is as open as the frame, and a turned picture has no known top.
    frame = _FRAME_WEIGHT * seams.log_open[:, 0].clip(min=_LEAST_OPEN) * (not seam_cost)
    places = None if given.rotation or seams.places is None else _place_weight(seams) * seams.places
    children, moves = 1 + int(patience * _CHILDREN), patience * _MOVES_PER_PIECE * min(len(given), _MOST_ANNEALED)
    with progress("searching", islands + 1 if is_large else 1) as update:
        done = count(1)
        return _C.refine(
            *problem, children, square, frame, places, moves, islands,
            threads=torch.get_num_threads(), report=lambda: update(next(done), ""),
        )  # fmt: skip


def _place_weight(seams: SeamEvidence) -> float:
    """Pieces of one region err alike, as a bright ground passes for sky. In full, they would outvote sure seams."""
    doubt = 1 - np.exp(np.maximum(seams.log_last.max(1), seams.log_open[:, 0])).mean()
    return min(1.0, max(_INDEPENDENT_PLACES / len(seams.given), _PLACES_PER_DOUBT * float(doubt)))
