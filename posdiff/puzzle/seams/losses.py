"""What teaches the seams, beside the error of the positions. Each loss is summed over sides."""

import torch
from torch import Tensor

from posdiff.puzzle.seams.candidates import Candidates, SideCodes, fit
from posdiff.puzzle.seams.layout import LEAST_LOG_CHANCE
from posdiff.puzzle.seams.sides import take
from posdiff.puzzle.seams.sinkhorn import Matching
from posdiff_kernels.seam_scores import IMPOSSIBLE


def scoring_loss(codes: SideCodes, candidates: Candidates, true_mates: Tensor, touches: Tensor) -> Tensor:
    """Cross-entropy over all mates, so that a true seam that missed the short list still learns.

    A seam's logit is the sum of its two sides' fits, and the loss meets it once from each side.
    """
    query, key, gain, bias = (part.flatten(0, 1) for part in codes)
    fits = fit((query * take(key, true_mates)).sum(1), gain, bias)
    return (candidates.log_total.sub(fits, alpha=2) * touches).sum()


def matching_loss(candidates: Candidates, stages: list[Matching], true_mates: Tensor, touches: Tensor) -> Tensor:
    """Cross-entropy of Sinkhorn's chances, averaged over the stages. A side whose mate is not listed is open."""
    is_true = (candidates.mates == true_mates[:, None]) & touches[:, None] & (candidates.logits > IMPOSSIBLE)
    log_mate, log_open, _ = (torch.stack(parts) for parts in zip(*stages, strict=True))
    log_true = torch.where(is_true.any(1), (log_mate * is_true).sum(2), log_open)
    return log_true.clamp(min=LEAST_LOG_CHANCE).sum() / -len(stages)
