"""From assigned cells to the finished board: turns, a search for a likelier one, and a confidence."""

from dataclasses import replace

import numpy as np

from posdiff.core.sets import ANY_TURN, ElementSet, Floats, Ints, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.puzzle.pieces import turn_whole, whole_turns
from posdiff.puzzle.seams import confidence
from posdiff.puzzle.seams.rolls import centred, cut_at_the_weakest_seam, lead_over_rolls
from posdiff.puzzle.seams.search import Clues, search
from posdiff.puzzle.seams.sides import placed_mates
from posdiff.puzzle.seams.turns import most_upright


def finish_board(
    given: ElementSet, draft: Solution, clues: Clues, log_last: Floats, log_facing: Floats, patience: int, islands: int
) -> Solution:
    """`log_last` holds the seams' chances after Sinkhorn's last stage. A patience of 0 leaves the slots as they are."""
    slots, turns = draft.slots, draft.turns.copy()
    for piece, (_, pinned_turns) in given.pins.items():
        turns[piece] = turns[piece] if pinned_turns == ANY_TURN else pinned_turns
    if patience:
        found = search(given, (slots, turns), clues, patience, islands)
        if max(given.grid) == len(given) == given.grid.cells and not given.pins:
            found = [(cut_at_the_weakest_seam(given, *one, clues.mates, clues.logits), one[1]) for one in found]
        if islands and not given.pins:
            found = [(centred(given, *one), one[1]) for one in found]
        slots, turns = found[0]
    sure = _mean_seam_chance(given, replace(draft, slots=slots, turns=turns), clues.mates, log_last)
    if patience and islands:
        lead = lead_over_rolls(given, slots, turns, clues.mates, clues.logits)
        sure = confidence.chances(confidence.signs(given, found, sure, lead))
    if patience and given.rotation and not given.pins:
        choices = [extra for extra in whole_turns(given.grid) if extra in given.possible_turns]
        slots, turns = turn_whole(slots, turns, given.grid, most_upright(turns, log_facing, choices))
    return replace(draft, slots=slots, turns=turns, confidence=sure)


def _mean_seam_chance(given: ElementSet, solution: Solution, mates: Ints, log_mate: Floats) -> Floats:
    batch = SetBatch([given])
    placed, touches = (x.numpy() for x in placed_mates(*Truth.of([solution], batch.packing), batch))
    chance = (np.exp(log_mate) * (mates == placed[:, None])).sum(1) * touches
    return (chance.reshape(-1, 4).sum(1) / touches.reshape(-1, 4).sum(1, np.float32).clip(min=1)).clip(max=1)
