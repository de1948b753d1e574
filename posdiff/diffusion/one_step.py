"""The paper's "Transformer" baseline: the same network, in one step from zero positions."""

from typing import Any, Literal

import torch
from torch import Tensor

from posdiff.core.method import Parts
from posdiff.diffusion.positional import Positional, PositionalConfig
from posdiff.nn.batch import SetBatch


class RegressionConfig(PositionalConfig):
    kind: Literal["regression"] = "regression"

    def build(self, parts: Parts) -> "Regression":
        return Regression(self, parts)


class Regression(Positional):
    def _start(self, batch: SetBatch) -> tuple[Tensor, Tensor]:
        x = torch.zeros(batch.packing.total, self.space.dims, device=batch.device)
        return x, torch.full((len(batch.packing),), self.schedule.timesteps - 1, device=batch.device)

    def training_pairs(self, x_0: Tensor, batch: SetBatch) -> list[tuple[Tensor, Tensor, Tensor]]:
        return [(*self._start(batch), x_0)]

    def paths(self, context: Any, batch: SetBatch) -> Tensor:
        x, t = self._start(batch)
        return torch.stack([x, self.denoiser(x, t, context)[-1]])[None]
