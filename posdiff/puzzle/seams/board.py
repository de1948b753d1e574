"""From assigned cells to the finished board: turns, a search for likelier seams, and a confidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from posdiff.core.sets import ANY_TURN, ElementSet, Floats, Ints, Solution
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
    gains[(mates - np.arange(len(mates))[:, None]) % given.possible_turns.step > 0] = 0
    return _C.refine(
        slots, turns, pinned, mates, gains, toll, *given.grid, given.rotation, patience, len(given.possible_turns) == 4
    )


def tempered(first_stage: Any, last_stage: Any) -> Any:
    """Log chances to judge boards by. The last stage alone has counted loops twice over, and is too sure of itself."""
    return (2 * first_stage + last_stage) / 3


def cut_at_the_weakest_seam(given: ElementSet, slots: Ints, turns: Ints, mates: Ints, logits: Floats) -> Ints:
    """A row of strips is a ring that is cut somewhere. Sinkhorn is sure of any seam left over, so raw scores judge."""
    order, onwards = slots.argsort(), int(given.grid.rows > 1)
    sides, wanted = (4 * order + (turns[order] + facing) % 4 for facing in (onwards, onwards + 2))
    scores = np.where(mates[sides] == np.roll(wanted, -1)[:, None], logits[sides], -np.inf).max(1)
    weakest = len(order) - 1 - scores[::-1].argmin()
    return (slots - weakest - 1) % len(order)


def finish_boards(
    solutions: list[Solution],
    sets: Sequence[ElementSet],
    raw_logits: Tensor,
    likely: Probabilities,
    turned: Tensor,
    facing: Tensor,
    patience: int,
) -> list[Solution]:
    """A patience of 0 leaves the slots as they are."""
    batch = SetBatch(sets)  # from here on, all is on the host
    tensors = (turned, likely.mates, likely.stages[0].log_mate, likely.stages[-1].log_mate, facing)
    all_turns, mates, first_stage, last_stage, log_facing = (tensor.numpy(force=True) for tensor in tensors)
    log_mate = tempered(first_stage, last_stage)
    finished = []
    for given, solution, start in zip(batch.sets, solutions, batch.packing.offsets, strict=False):
        sides = slice(4 * start, 4 * (start + len(given)))
        slots, turns = solution.slots, all_turns[start : start + len(given)].copy()
        for piece, (_, pinned_turns) in given.pins.items():
            turns[piece] = turns[piece] if pinned_turns == ANY_TURN else pinned_turns
        if patience:
            slots, turns = refine(given, slots, turns, mates[sides] - 4 * start, log_mate[sides], patience)
            if max(given.grid) == len(given) == given.grid.cells and not given.pins:
                raw = raw_logits[sides].numpy(force=True)
                slots = cut_at_the_weakest_seam(given, slots, turns, mates[sides] - 4 * start, raw)
            if given.rotation and not given.pins:
                choices = [extra for extra in whole_turns(given.grid) if extra in given.possible_turns]
                extra = most_upright(turns, log_facing[sides], choices)
                slots, turns = turn_whole(slots, turns, given.grid, extra)
        finished.append(replace(solution, slots=slots, turns=turns))
    confidences = np.split(_mean_seam_chance(finished, batch, mates, last_stage), batch.packing.offsets[1:-1])
    return [replace(one, confidence=confidence) for one, confidence in zip(finished, confidences, strict=True)]


def _mean_seam_chance(solutions: list[Solution], batch: SetBatch, mates: Ints, log_mate: Floats) -> Floats:
    placed, touches = (x.numpy() for x in placed_mates(*Truth.of(solutions, batch.packing), batch))
    chance = (np.exp(log_mate) * (mates == placed[:, None])).sum(1) * touches
    return (chance.reshape(-1, 4).sum(1) / touches.reshape(-1, 4).sum(1, np.float32).clip(min=1)).clip(max=1)
