"""Whether a puzzle's pins agree with what its pieces say without them."""

from dataclasses import replace

import numpy as np

from posdiff.core.sets import ElementSet, Ints, Solution
from posdiff.io.console import log
from posdiff.puzzle.pieces import turned, whole_views

_SURE = 0.5


def checked_against(given: ElementSet, pinned: Solution, free: Solution) -> Solution:
    """If a pin contradicts the free solution, each piece that differs from that is right only if that is wrong:

    confidence = confidence with the pins x (1 - confidence without them)
    """
    pieces, pins = np.asarray(given.elements), list(given.pins)

    def differs(slots: Ints, turns: Ints) -> np.ndarray:
        """For each piece, whether its cell shows something else on this board."""
        shown = dict(zip(slots.tolist(), turned(pieces, turns), strict=True))
        wanted = zip(pinned.slots.tolist(), turned(pieces, pinned.turns), strict=True)
        return np.array([not np.array_equal(shown.get(slot, ()), piece) for slot, piece in wanted])

    views = [
        view
        for view in whole_views(free.slots, free.turns, given.grid, given.rotation)
        if not (view[1] % given.possible_turns.step).any()
    ]
    moved = min((differs(*view) for view in views), key=lambda changed: (changed[pins].sum(), changed.sum()))
    if not moved[pins].any():
        return pinned
    for piece in (piece for piece in pins if moved[piece] and free.confidence[piece] > _SURE):
        row, col = divmod(given.pins[piece][0], given.grid.cols)
        log.warning(f"the pin at row {row}, column {col} contradicts the pieces, which fit better without it")
    return replace(pinned, confidence=pinned.confidence * (1 - free.confidence * moved))
