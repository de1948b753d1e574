"""Each element predicts its own position; Hungarian assignment maximises the summed probabilities."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from posdiff.core.assignment import best_assignments
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.sort_story import SortStoryConfig


class UnaryConfig(SortStoryConfig):
    kind: Literal["unary"] = "unary"
    positions: int = setting(5, "Sets of another size share these in proportion.", ge=2)

    def model(self, parts: Parts) -> "Unary":
        return Unary(self, parts.encoder.build(parts.backend))


class Unary(Trainable):
    def __init__(self, config: UnaryConfig, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.positions = config.positions
        self.classify = config.mlp(encoder.width, config.positions)

    def _log_chances(self, batch: SetBatch) -> Tensor:
        return self.classify(self.encoder(batch).vectors).float().log_softmax(1)

    def _overlap(self, slots: Tensor, size: Tensor | int) -> Tensor:
        """[slots, positions]: how much of each of the softmax's positions a slot covers."""
        start, end = ((slots + offset) * self.positions / size for offset in (0, 1))
        edges = torch.arange(self.positions, device=slots.device)
        return (end[:, None].minimum(edges + 1) - start[:, None].maximum(edges)).clamp(min=0)

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        overlap = self._overlap(truth.slots, batch.packing.size_of)
        return -(self._log_chances(batch) * overlap / overlap.sum(1, keepdim=True)).sum()

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        solutions = []
        for by_position in batch.packing.split(self._log_chances(batch).exp().cpu()):
            chances = (by_position @ self._overlap(torch.arange(len(by_position)), len(by_position)).T).numpy()
            ranked = best_assignments(chances, max(orders, 1))
            slots = ranked[0].slots
            solutions.append(
                Solution.upright(slots, chances[np.arange(len(slots)), slots].clip(max=1), ranked[:orders])
            )
        return solutions
