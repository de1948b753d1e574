"""Where in its picture a piece is likely to lie, from what it shows: sky above, a margin at the side.

    log p(line l of L) = log softmax over l of sum_k c_k cos(pi k (l + 1/2) / L),    k = 1, 2, ...

so the same coefficients suit any grid.
"""

import math

import torch
from torch import Tensor

from posdiff.nn.batch import SetBatch
from posdiff_kernels.seam_scores import IMPOSSIBLE


def log_places(coefficients: Tensor, batch: SetBatch) -> Tensor:
    """[total, 2, most lines], for rows and for columns, from [total, 2, terms]."""
    lines = torch.arange(max(max(one.grid) for one in batch.sets), device=batch.device)
    along = (lines + 0.5) / batch.extent[..., None]
    terms = torch.arange(1, coefficients.shape[2] + 1, device=batch.device)
    logits = (coefficients[:, :, None] * (math.pi * along[..., None] * terms).cos()).sum(3)
    return logits.masked_fill(along > 1, IMPOSSIBLE).log_softmax(2)


def placing_loss(log_place: Tensor, slots: Tensor, batch: SetBatch) -> Tensor:
    return -log_place.gather(2, batch.cells_of(slots).long()[..., None]).sum()
