"""From assigned cells to the finished board: turns, a search for a likelier one, and a confidence."""

from dataclasses import replace

from posdiff.core.sets import ANY_TURN, ElementSet, Floats, Solution
from posdiff.puzzle.pieces import turn_whole, whole_turns
from posdiff.puzzle.seams import confidence
from posdiff.puzzle.seams.rolls import centred, cut_at_the_weakest_seam
from posdiff.puzzle.seams.search import Clues, search
from posdiff.puzzle.seams.turns import most_upright

_TRUST_IN_THE_FRAME = 3.0  # in logits. Islands choose their frame, and the plain search does not.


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
            trust = _TRUST_IN_THE_FRAME if islands else 0
            found = [(cut_at_the_weakest_seam(given, *one, clues.mates, clues.logits, trust), one[1]) for one in found]
        if islands and not given.pins:
            found = [(centred(given, *one), one[1]) for one in found]
        slots, turns = found[0]
    if patience and islands:
        sure = confidence.chances(confidence.signs(given, found, clues, log_last))
    else:
        sure = confidence.mean_seam_chance(given, (slots, turns), clues.mates, log_last)
    if patience and given.rotation and not given.pins:
        choices = [extra for extra in whole_turns(given.grid) if extra in given.possible_turns]
        slots, turns = turn_whole(slots, turns, given.grid, most_upright(turns, log_facing, choices))
    return replace(draft, slots=slots, turns=turns, confidence=sure)
