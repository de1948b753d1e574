"""From assigned cells to the finished board: turns, a search for likelier seams, and a confidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from posdiff.core.sets import ElementSet, Floats, Ints, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.puzzle.pieces import turn_whole, whole_turns
from posdiff.puzzle.seams.probabilities import Probabilities
from posdiff.puzzle.seams.sides import placed_mates
from posdiff.puzzle.seams.turns import most_upright
from posdiff_kernels import _C

_HOPELESS = -11.0  # log chances: a seam this unlikely is as bad as one that is no candidate at all
_NEUTRAL = -3.0  # with pieces missing, a seam less likely than this is worse than none


def refine(
    given: ElementSet, slots: Ints, turns: Ints, mates: Ints, log_mate: Floats, patience: int
) -> tuple[Ints, Ints]:
    pinned = np.isin(np.arange(len(given)), list(given.pins))
    toll = 0.0 if len(given) == given.grid.cells else _NEUTRAL - _HOPELESS
    gains = log_mate - _HOPELESS
    return _C.refine(slots, turns, pinned, mates, gains, toll, *given.grid, given.rotation, patience)


def finish_boards(
    solutions: list[Solution],
    sets: Sequence[ElementSet],
    likely: Probabilities,
    turned: Tensor,
    facing: Tensor,
    patience: int,
) -> list[Solution]:
    """A patience of 0 leaves the slots as they are."""
    batch = SetBatch(sets)  # from here on, all is on the host
    tensors = (turned, likely.mates, likely.stages[0].log_mate, likely.stages[-1].log_mate, facing)
    all_turns, mates, first_stage, last_stage, log_facing = (tensor.numpy(force=True) for tensor in tensors)
    # The last stage alone has counted loops twice over, and is too sure of itself to judge boards by.
    log_mate = (2 * first_stage + last_stage) / 3
    finished = []
    for given, solution, start in zip(batch.sets, solutions, batch.packing.offsets, strict=False):
        sides = slice(4 * start, 4 * (start + len(given)))
        slots, turns = solution.slots, all_turns[start : start + len(given)].copy()
        for piece, (_, pinned_turns) in given.pins.items():
            turns[piece] = pinned_turns
        if patience:
            slots, turns = refine(given, slots, turns, mates[sides] - 4 * start, log_mate[sides], patience)
            if given.rotation and not given.pins:
                extra = most_upright(turns, log_facing[sides], whole_turns(given.grid))
                slots, turns = turn_whole(slots, turns, given.grid, extra)
        finished.append(replace(solution, slots=slots, turns=turns))
    confidences = np.split(_mean_seam_chance(finished, batch, mates, last_stage), batch.packing.offsets[1:-1])
    return [replace(one, confidence=confidence) for one, confidence in zip(finished, confidences, strict=True)]


def _mean_seam_chance(solutions: list[Solution], batch: SetBatch, mates: Ints, log_mate: Floats) -> Floats:
    placed, touches = (x.numpy() for x in placed_mates(*Truth.of(solutions, batch.packing), batch))
    chance = (np.exp(log_mate) * (mates == placed[:, None])).sum(1) * touches
    return (chance.reshape(-1, 4).sum(1) / touches.reshape(-1, 4).sum(1, np.float32).clip(min=1)).clip(max=1)
