"""From candidate seams to probabilities: each side has one mate at most, and true seams close loops."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.batch import SetBatch
from posdiff.puzzle.seams.candidates import Candidates
from posdiff.puzzle.seams.sides import take, turn
from posdiff.puzzle.seams.sinkhorn import Matching, symmetric_sinkhorn

LOOP_ROUNDS = 2
_FIRST_SINKHORN_ROUNDS, _LATER_SINKHORN_ROUNDS = 8, 6
_LOOP_FLOOR = 0.02  # support below about this counts for little
_LOOP_BRANCHES = 4


class Probabilities(NamedTuple):
    mates: Tensor
    logits: Tensor  # with loop support
    log_open: Tensor  # [sets]
    stages: list[Matching]  # before and after each round of loop support


def seam_probabilities(candidates: Candidates, batch: SetBatch, loops: Tensor, backend: Backend) -> Probabilities:
    """Sinkhorn; then, for each (gain, floor) of `loops`, Sinkhorn on logit + gain log(1 + loop support / floor)."""
    mates, logits, log_open = candidates.mates, candidates.logits, log_open_sides(batch)
    match = partial(symmetric_sinkhorn, mates=mates, log_open=log_open, packing=batch.packing, backend=backend)
    stages = [match(logits, rounds=_FIRST_SINKHORN_ROUNDS)]
    for gain, floor in loops:
        support = loop_support(stages[-1].log_mate, mates)
        logits = torch.addcmul(candidates.logits, gain, torch.log1p(support / (_LOOP_FLOOR * floor)))
        stages.append(match(logits, rounds=_LATER_SINKHORN_ROUNDS, start=stages[-1].log_scale))
    return Probabilities(mates, logits, log_open, stages)


def tempered(first_stage: Tensor, last_stage: Tensor) -> Tensor:
    """Log chances to judge boards by. The last stage alone has counted loops twice over, and is too sure of itself."""
    return (2 * first_stage + last_stage) / 3


def log_open_sides(batch: SetBatch) -> Tensor:
    """[sets]: the log of how many sides have no mate, if holes fall at random."""
    counts = []
    for one in batch.sets:
        frame, present = 2 * sum(one.grid), len(one) / one.grid.cells
        counts.append(present * (frame + (4 * one.grid.cells - frame) * (1 - present)))
    return batch.packing.tensor(torch.tensor(counts).log())


def loop_support(log_mate: Tensor, mates: Tensor) -> Tensor:
    """[sides, k]: the probability of the other three seams of each 2 x 2 block that a seam is in."""
    best = log_mate.topk(min(_LOOP_BRANCHES, mates.shape[1]))
    likely, chance = mates.gather(1, best.indices), best.values.exp()
    support = torch.zeros_like(log_mate)
    for way in (1, -1):
        # One hop: to the next side of the piece, and across that side's seam.
        hop, hop_chance = (x.unflatten(0, (-1, 4)).roll(-way, 1).flatten(0, 1) for x in (likely, chance))
        ends, weights = hop, hop_chance
        for onward in (hop, turn(hop, way)):
            ends, weights = take(onward, ends).flatten(1), (weights[..., None] * take(hop_chance, ends)).flatten(1)
        place = torch.searchsorted(mates, ends).clamp(max=mates.shape[1] - 1)
        support = support.scatter_add(1, place, weights * (mates.gather(1, place) == ends))
    return support
