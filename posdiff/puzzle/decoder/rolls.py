"""A board rolled round its frame keeps nearly all its seams: it only trades one line of them for another.

Sinkhorn is sure of any seam that is left over, so lines are judged by raw logits.
"""

import numpy as np

from posdiff.core.sets import ElementSet, Floats, Ints
from posdiff.puzzle.pieces import assemble, turned
from posdiff.puzzle.seams.blanks import blank_sides
from posdiff_kernels.seam_scores import IMPOSSIBLE


def line_strengths(given: ElementSet, slots: Ints, turns: Ints, mates: Ints, logits: Floats, down: bool) -> Floats:
    """The mean logit of the seams after each column, or row if `down`. The last are those round the back."""
    board = np.full(given.grid.cells, -1)
    board[slots] = np.arange(len(slots))
    lines = board.reshape(given.grid) if down else board.reshape(given.grid).T
    beyond = np.roll(lines, -1, 0)
    sides, wanted = (
        4 * pieces + (turns[pieces] + facing) % 4 for pieces, facing in ((lines, down), (beyond, down + 2))
    )
    least = np.where(logits > IMPOSSIBLE, logits, logits.max(1, keepdims=True)).min(1)  # stands for those not listed
    scores = np.where(mates[sides] == wanted[..., None], logits[sides], -np.inf).max(2).clip(min=least[sides])
    # Two blank borders match perfectly and prove nothing: they count as a side's best wrong mate usually does.
    blank, runners_up = blank_sides(given).ravel(), np.sort(logits[sides])[..., -2:][..., 0]
    scores[blank[sides] & blank[wanted]] = np.median(runners_up[~blank[sides]]) if (~blank[sides]).any() else 0
    present = (lines >= 0) & (beyond >= 0)
    return (scores * present).sum(1) / present.sum(1).clip(min=1)


def cut_at_the_weakest_seam(
    given: ElementSet, slots: Ints, turns: Ints, mates: Ints, logits: Floats, trust: float = 0.0
) -> Ints:
    """A row of strips is a ring that is cut somewhere. The present cut stays, unless another is weaker by `trust`."""
    strengths = line_strengths(given, slots, turns, mates, logits, down=given.grid.rows > 1)
    strengths[-1] -= trust
    weakest = len(slots) - 1 - strengths[::-1].argmin()
    return (slots - weakest - 1) % len(slots)


def margins(given: ElementSet, slots: Ints, turns: Ints) -> Floats:
    """[2, 2], in cells: how much is all of one colour at the top and bottom, and at the left and right."""
    if len(given) < given.grid.cells:
        return np.zeros((2, 2))
    pixels = np.asarray(assemble(turned(np.asarray(given.elements), turns), slots, given.grid))
    ground = (pixels == pixels[0, 0]).all(2)
    widths = [[lines.argmin(), lines[::-1].argmin()] for lines in (ground.all(1), ground.all(0))]
    return np.array(widths) / np.array(given.elements[0].shape[:2])[:, None]


def centred(given: ElementSet, slots: Ints, turns: Ints) -> Ints:
    """No seam tells on which side a blank piece belongs, so margins of one colour are made as even as can be."""
    before, after = margins(given, slots, turns).T
    shift = np.round((after - before) / 2).astype(int) * ((before > 0) & (after > 0))
    rows, cols = np.divmod(slots, given.grid.cols)
    return np.ravel_multi_index((rows + shift[0], cols + shift[1]), given.grid, mode="wrap")


def lead_over_rolls(given: ElementSet, slots: Ints, turns: Ints, mates: Ints, logits: Floats) -> float:
    """By how much the weakest line within the margins is stronger than the one round the back."""
    leads = [np.inf]
    for down, (before, after) in zip((True, False), margins(given, slots, turns), strict=True):
        lines = line_strengths(given, slots, turns, mates, logits, down)
        leads += list(lines[int(before) : len(lines) - 1 - int(after)] - lines[-1])
    return float(min(leads))


def place_lead_over_rolls(given: ElementSet, slots: Ints, places: Floats) -> float:
    """By how much the pieces like their rows and columns better than those of any roll, as a log ratio."""
    leads = [np.inf]
    for lines, chances in zip(np.divmod(slots, given.grid.cols), np.hsplit(places, [given.grid.rows]), strict=True):
        count = chances.shape[1]
        by_roll = np.take_along_axis(chances, (lines[:, None] + np.arange(count)) % count, 1).sum(0)
        leads += list(by_roll[0] - by_roll[1:])
    return float(min(leads))
