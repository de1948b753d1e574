"""All that the borders say of a batch's seams, and the loss that teaches it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.core.limits import LARGE_PUZZLE
from posdiff.nn.batch import SetBatch, Truth
from posdiff.puzzle.seams.candidates import Candidates, SideCodes, SideFeatures, seam_candidates
from posdiff.puzzle.seams.losses import matching_loss, scoring_loss
from posdiff.puzzle.seams.probabilities import LOOP_ROUNDS, Probabilities, seam_probabilities
from posdiff.puzzle.seams.shortlists import tiled_candidates
from posdiff.puzzle.seams.sides import directions_of, placed_mates
from posdiff_kernels.seam_scores import IMPOSSIBLE

_FACING_WEIGHT = 0.05
_MISFIT, _EXTRA_WIDTH = 1e30, 16  # a squared error; and the columns that keep codes aligned

Layer = Callable[[Tensor], Tensor]


class SeamScores(NamedTuple):
    batch: SetBatch
    codes: SideCodes
    candidates: Candidates
    likely: Probabilities
    log_facing: Tensor  # [sides, 4]: which way each side looks as if it faces


def listed_seams(
    features: SideFeatures, batch: SetBatch, keeps: Sequence[int], backend: Backend
) -> tuple[SideCodes, Candidates]:
    """`keeps` are how many mates each set lists for a side."""
    codes = _with_lengths_kept_apart(SideCodes._make(features[1:]), batch)
    return codes, _candidates(codes, batch, keeps, backend)


def likely_seams(candidates: Candidates, batch: SetBatch, loops: Layer, backend: Backend) -> Probabilities:
    weights = loops(torch.ones(1, device=batch.device)).exp().view(LOOP_ROUNDS, 2)
    return seam_probabilities(candidates, batch, weights, backend)


def seam_loss(seams: SeamScores, truth: Truth) -> Tensor:
    """Summed over the pieces."""
    true_mates, touches = placed_mates(truth.slots, truth.turns, seams.batch)
    facing = F.nll_loss(seams.log_facing, directions_of(truth.turns).flatten(), reduction="sum")
    scoring = scoring_loss(seams.codes, seams.candidates, true_mates, touches)
    matching = matching_loss(seams.candidates, seams.likely.stages, true_mates, touches)
    return (scoring + matching + _FACING_WEIGHT * facing) / 4


def _candidates(codes: SideCodes, batch: SetBatch, keeps: Sequence[int], backend: Backend) -> Candidates:
    problem = codes, batch.packing, [one.rotation for one in batch.sets], max(keeps)
    tiled = max(batch.packing.sizes) > LARGE_PUZZLE and codes.key.is_cpu and not torch.is_grad_enabled()
    found = tiled_candidates(*problem) if tiled else seam_candidates(*problem, backend)
    if min(keeps) == max(keeps):
        return found
    # No puzzle's answer may depend on the others in its batch.
    ranks = found.logits.argsort(1, descending=True).argsort(1)
    beyond = ranks >= batch.packing.tensor(np.repeat(keeps, 4 * np.array(batch.packing.sizes)))[:, None]
    return found._replace(logits=found.logits.masked_fill(beyond, IMPOSSIBLE))


def _with_lengths_kept_apart(codes: SideCodes, batch: SetBatch) -> SideCodes:
    """Where oblong pieces may be upside down, more columns add a vast error between a long side and a short one."""
    if not any(oblong := [len(one.possible_turns) == 2 for one in batch.sets]):
        return codes
    extra = np.zeros((2, batch.packing.total, 4, _EXTRA_WIDTH), np.float32)
    for side in range(4):
        extra[0, :, side, side % 2] = _MISFIT * np.repeat(oblong, batch.packing.sizes)
        extra[1, :, side, 1 - side % 2] = 1
    query, key = (torch.cat(pair, 2) for pair in zip(codes[:2], batch.packing.tensor(extra), strict=True))
    return codes._replace(query=query, key=key)
