"""A rule without weights, a trained method, and a denoiser for diffusion."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from posdiff import extend


def ranked_by(values: np.ndarray) -> extend.Solution:
    return extend.Solution.upright(values.argsort().argsort())


class ShortestFirst(extend.Method):
    def solve(self, batch: extend.Batch, orders: int = 0) -> list[extend.Solution]:
        return [ranked_by(np.array([len(sentence) for sentence in one.elements])) for one in batch.sets]


class ShortestFirstConfig(extend.MethodConfig):
    kind: Literal["shortest_first"] = "shortest_first"

    def build(self, parts: extend.Parts) -> ShortestFirst:
        return ShortestFirst()


class Ranker(extend.Trainable):
    """Regresses each element's rank, and sorts."""

    def __init__(self, parts: extend.Parts) -> None:
        super().__init__()
        self.encoder = parts.encoder.build(parts.backend)
        self.head = nn.Linear(self.encoder.width, 1)

    def ranks(self, batch: extend.SetBatch) -> Tensor:
        return self.head(self.encoder(batch).vectors)[:, 0].float()

    def forward(self, batch: extend.SetBatch, truth: extend.Truth) -> Tensor:
        return (self.ranks(batch) - truth.slots).square().sum()

    @torch.no_grad()
    def solve(self, batch: extend.SetBatch, orders: int = 0) -> list[extend.Solution]:
        return [ranked_by(own.numpy(force=True)) for own in self.ranks(batch).split(list(map(len, batch.sets)))]


class RankerConfig(extend.TrainableConfig):
    kind: Literal["ranker"] = "ranker"

    sections = ("encoder",)

    def build(self, parts: extend.Parts) -> Ranker:
        return Ranker(parts)


class DeepSet(extend.Denoiser):
    """Each element sees its own features and position, and the mean of its set's features."""

    def __init__(self, width: int, setting: extend.Setting) -> None:
        super().__init__()
        inputs = 2 * setting.width + setting.dims
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, setting.dims))

    def condition(self, features: extend.Features, batch: extend.SetBatch, turns: Tensor | None = None) -> Tensor:
        sets = features.vectors.split(list(map(len, batch.sets)))
        return torch.cat([torch.cat([own, own.mean(0).expand_as(own)], 1) for own in sets])

    def forward(self, x_t: Tensor, t: Tensor, context: Tensor) -> list[Tensor]:
        return [self.layers(torch.cat([context, x_t], 1)).float()]


class DeepSetConfig(extend.DenoiserConfig):
    kind: Literal["deep_set"] = "deep_set"
    width: int = 64

    def build(self, setting: extend.Setting) -> DeepSet:
        return DeepSet(self.width, setting)
