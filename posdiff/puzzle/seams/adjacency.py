"""A batch's seams, brought to the host for a decoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from posdiff.core.sets import ANY_TURN, Floats
from posdiff.puzzle.seams.evidence import SeamEvidence
from posdiff.puzzle.seams.probabilities import tempered
from posdiff.puzzle.seams.scores import SeamScores


def on_host(seams: SeamScores, turns: Tensor, places: Sequence[Floats | None]) -> list[SeamEvidence]:
    likely, offsets = seams.likely, seams.batch.packing.offsets
    first, *_, last = likely.stages
    log_mate, log_open = tempered(first.log_mate, last.log_mate), tempered(first.log_open, last.log_open)[:, None]
    # In one transfer, as a GPU is waited for at each.
    parts = (seams.candidates.logits, likely.logits, log_mate, last.log_mate, log_open, seams.log_facing)
    table, ends = torch.cat(parts, 1).numpy(force=True), np.cumsum([part.shape[1] for part in parts])[:-1]
    mates, all_turns, found = likely.mates.numpy(force=True), turns.numpy(force=True).copy(), []
    for given, place, start in zip(seams.batch.sets, places, offsets, strict=False):
        sides, set_turns = slice(4 * start, 4 * (start + len(given))), all_turns[start : start + len(given)]
        for piece, (_, pinned) in given.pins.items():
            set_turns[piece] = set_turns[piece] if pinned == ANY_TURN else pinned
        found.append(SeamEvidence(given, set_turns, place, mates[sides] - 4 * start, *np.split(table[sides], ends, 1)))
    return found
