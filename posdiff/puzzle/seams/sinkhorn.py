"""From seam logits to probabilities, under which each side has one mate at most."""

from typing import NamedTuple

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.ops.backends import SELF_TEST_SIZES, uses_triton, with_gradients
from posdiff.nn.ragged import Packing
from posdiff_kernels.seam_scores import LOGIT_LIMIT, SCALE_LIMIT


class Matching(NamedTuple):
    log_mate: Tensor  # [sides, k]
    log_open: Tensor  # [sides]: that a side faces the frame or a hole
    log_scale: Tensor  # [sides]: Sinkhorn's scaling, to start a similar problem from


def symmetric_sinkhorn(
    logits: Tensor,
    mates: Tensor,
    log_open: Tensor,
    packing: Packing,
    backend: Backend,
    rounds: int,
    start: Tensor | None = None,
) -> Matching:
    """With a dustbin for each set that takes exp(log_open) sides."""
    if uses_triton(backend, logits.device, _self_test, logits.shape[1]):
        from posdiff_kernels.sinkhorn import sinkhorn

        return Matching(*sinkhorn(logits, mates, log_open, packing.bounds, max(packing.sizes), rounds, start))
    logits = logits.clamp(max=LOGIT_LIMIT)
    scale = -logits.logsumexp(1).clamp(min=-LOGIT_LIMIT) / 2 if start is None else start
    for _ in range(rounds):
        in_set = packing.sum(scale.clamp(-SCALE_LIMIT, SCALE_LIMIT).exp().view(-1, 4).sum(1))
        dustbin = (log_open - in_set.log()).index_select(0, packing.set_of)[:, None].expand(-1, 4).flatten()
        weights = logits + scale.index_select(0, mates.flatten()).view_as(mates)
        total = torch.logaddexp(weights.logsumexp(1), dustbin)
        scale = (scale - total) / 2  # a full step would swing back and forth
    return Matching(weights - total[:, None], dustbin - total, scale)


def _self_test(backend: Backend, device: torch.device, keep: int) -> list[Tensor]:
    packing, generator = Packing(SELF_TEST_SIZES, device), torch.Generator().manual_seed(0)
    spans = zip(packing.offsets, packing.sizes, strict=False)
    mates = torch.cat([4 * first + torch.randint(4 * n, (4 * n, keep), generator=generator) for first, n in spans])
    logits = (3 * torch.randn(mates.shape, generator=generator)).to(device).requires_grad_()
    problem = (logits, mates.to(device), packing.tensor(packing.sizes, torch.float32).log(), packing, backend)
    cold = symmetric_sinkhorn(*problem, rounds=2)
    return with_gradients([*cold, *symmetric_sinkhorn(*problem, rounds=2, start=cold.log_scale)], [logits])
