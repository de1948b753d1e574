"""PO-LA (Zhang, Hare and Prügel-Bennett, 2019): gradient descent on a soft permutation, trained through its steps.

    C(i, j) = f(i, j) - f(j, i) for each axis, scaled to unit norm
    O(p, q) = 1 if cell p lies later in q's line along that axis, -1 if earlier
    L = linear(piece); then four times: L -= |eta| sum over axes of 2 C Sinkhorn(L) O

The loss is the squared error of the mosaic that Sinkhorn(L) blends; positions are never supervised.
"""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import Floats
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.hardware import full_precision
from posdiff.nn.trainable import TrainableConfig
from posdiff.puzzle.baselines.matching import Matcher, check_whole, log_sinkhorn, tiles

_KERNEL, _HIDDEN, _ROUNDS = 5, 64, 4


class PoLaConfig(TrainableConfig):
    kind: Literal["po_la"] = "po_la"
    size: int = setting(32, "Pieces are resized to size x size px.", ge=8)
    channels: int = setting(64, "Of the convolution that reads a piece.", gt=0)
    steps: int = setting(4, "Gradient steps on the permutation.", ge=1)
    clamp: float | None = setting(None, "A bound on the starting logits.", gt=0)

    reads = ("piece",)

    def build(self, parts: Parts) -> "PoLa":
        grids = set(getattr(parts.task, "grids", ()))
        if len(grids) != 1:
            raise InputError("PO-LA has one model for each size of puzzle, so task.grids must name exactly one")
        return PoLa(self, *grids)


def _later(grid: Grid) -> Floats:
    """O as [axes, cells, cells]: along rows, then along columns."""
    down, across = (np.subtract.outer(place, place) for place in np.divmod(np.arange(grid.cells), grid.cols))
    return np.stack([np.sign(across) * (down == 0), np.sign(down) * (across == 0)]).astype(np.float32)


class PoLa(Matcher):
    def __init__(self, config: PoLaConfig, grid: Grid) -> None:
        super().__init__()
        self.config, self.grid = config, grid
        width = config.channels * ((config.size - _KERNEL + 1) // 2) ** 2
        self.features = nn.Sequential(nn.Conv2d(3, config.channels, _KERNEL), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten())
        # The first layer on a concatenated pair is the sum of two halves, each computed once per piece.
        self.halves = nn.Linear(width, 2 * _HIDDEN)
        self.compare = nn.Sequential(nn.ReLU(), nn.Linear(_HIDDEN, 2, bias=False))
        self.start = nn.Linear(width, grid.cells, bias=False)
        self.eta = nn.Parameter(torch.ones(1))
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def _soft_permutations(self, batch: SetBatch, pieces: Tensor) -> Tensor:
        check_whole(batch)
        if other := {one.grid for one in batch.sets} - {self.grid}:
            raise InputError(f"this PO-LA model solves only {self.grid} puzzles, not {other.pop()}")
        x = self.features(pieces).unflatten(0, (-1, self.grid.cells))
        as_first, as_second = self.halves(x).chunk(2, 2)
        f = self.compare(as_first[:, :, None] + as_second[:, None]).float().movedim(3, 1)
        costs = F.normalize((f - f.mT).flatten(2), dim=2).view(f.shape)
        logits, later = self.start(x).float(), batch.packing.tensor(_later(self.grid))
        if self.config.clamp:
            logits = logits.clamp(-self.config.clamp, self.config.clamp)
        with full_precision(batch.device):
            for _ in range(self.config.steps):
                gradient = 2 * (costs @ log_sinkhorn(logits, _ROUNDS).exp()[:, None] @ later).sum(1)
                logits = logits - self.eta.abs() * gradient
        return log_sinkhorn(logits, _ROUNDS).exp()

    def chances(self, batch: SetBatch) -> list[Tensor]:
        return list(self._soft_permutations(batch, tiles(batch, self.config.size)))

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        pieces = tiles(batch, self.config.size)
        soft = self._soft_permutations(batch, pieces)
        misplaced = soft - F.one_hot(truth.slots, self.grid.cells).view(soft.shape)
        with full_precision(batch.device):
            return (misplaced.mT @ pieces.reshape(*soft.shape[:2], -1)).square().mean(2).sum()
