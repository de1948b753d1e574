"""What the search in C++ is told of one puzzle, and how long it may take."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch

from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.sets import ElementSet, Floats, Ints
from posdiff.io.console import progress
from posdiff_kernels import _C

_HOPELESS = -11.0  # log chances: a seam this unlikely is as bad as one that is no candidate at all
_NEUTRAL = -3.0  # with pieces missing, a seam less likely than this is worse than none
_LEAST_OPEN = -6.0
_FRAME_WEIGHT = 0.5  # a seam is the word of two sides, and the frame of one
_CHILDREN, _MOVES_PER_PIECE = 1 / 12, 2  # of an island, for each unit of patience
_LARGE_ISLANDS, _LARGE_PATIENCE = 2, 1 / 4

Placement = tuple[Ints, Ints]  # slots and turns


class Clues(NamedTuple):
    """Of one puzzle, on the host."""

    mates: Ints
    logits: Floats  # before Sinkhorn
    log_mate: Floats
    log_open: Floats
    places: Floats | None  # [pieces, rows + cols]: the log chance of each row, and of each column


def tempered(first_stage: Any, last_stage: Any) -> Any:
    """Log chances to judge boards by. The last stage alone has counted loops twice over, and is too sure of itself."""
    return (2 * first_stage + last_stage) / 3


def search(given: ElementSet, start: Placement, clues: Clues, patience: int, islands: int) -> list[Placement]:
    """The best placement, and then what each island found. With no islands, it is one evolution on seams alone.

    merit = sum over seams of log p(seam) + frame weight sum over outer sides of log p(open)
            + sum over pieces of log p(row) p(column)
    """
    pinned = np.isin(np.arange(len(given)), list(given.pins))
    toll = 0.0 if len(given) == given.grid.cells else _NEUTRAL - _HOPELESS
    gains = clues.log_mate - _HOPELESS
    gains[(clues.mates - np.arange(len(gains))[:, None]) % given.possible_turns.step > 0] = 0
    problem = (*start, pinned, clues.mates, gains, toll, *given.grid, given.rotation)
    square = len(given.possible_turns) == 4
    if is_large := len(given) > LARGE_PUZZLE:
        islands, patience = _LARGE_ISLANDS, int(patience * _LARGE_PATIENCE)
    if not islands:
        return _C.refine(*problem, patience, square)

    # A hole is as open as the frame, and a turned picture has no known top.
    frame = _FRAME_WEIGHT * clues.log_open.clip(min=_LEAST_OPEN) * (not toll)
    places = None if given.rotation else clues.places
    children, moves = 1 + int(patience * _CHILDREN), patience * _MOVES_PER_PIECE * len(given)
    with progress("searching", islands + 1 if is_large else 1) as update:
        done = count(1)
        return _C.refine(
            *problem, children, square, frame, places, moves, islands,
            threads=torch.get_num_threads(), report=lambda: update(next(done), ""),
        )  # fmt: skip
