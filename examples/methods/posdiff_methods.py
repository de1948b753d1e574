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
    """Regresses each element's rank, and leaves the rest to a decoder."""

    def __init__(self, parts: extend.Parts) -> None:
        super().__init__()
        self.encoder = parts.encoder.build(parts.backend)
        self.head, self.decoder = nn.Linear(self.encoder.width, 1), parts.decoder

    def ranks(self, batch: extend.SetBatch) -> Tensor:
        return self.head(self.encoder(batch).vectors)[:, 0].float()

    def forward(self, batch: extend.SetBatch, truth: extend.Truth) -> Tensor:
        return (self.ranks(batch) - truth.slots).square().sum()

    @torch.no_grad()
    def solve(self, batch: extend.SetBatch, orders: int = 0) -> list[extend.Solution]:
        positions = nn.functional.pad(self.ranks(batch)[:, None], (1, 0)).split(list(map(len, batch.sets)))  # in row 0
        predictions = map(extend.Prediction, batch.sets, (one.numpy(force=True) for one in positions))
        return [extend.Solution.upright(self.decoder.assign(one)) for one in predictions]


class RankerConfig(extend.TrainableConfig, extend.DecodingConfig):
    kind: Literal["ranker"] = "ranker"
    decoder: str = "sort"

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
        return torch.cat([torch.cat([vectors, vectors.mean(0).expand_as(vectors)], 1) for vectors in sets])

    def forward(self, x_t: Tensor, t: Tensor, context: Tensor) -> list[Tensor]:
        return [self.layers(torch.cat([context, x_t], 1)).float()]


class DeepSetConfig(extend.DenoiserConfig):
    kind: Literal["deep_set"] = "deep_set"
    width: int = 64

    def build(self, setting: extend.Setting) -> DeepSet:
        return DeepSet(self.width, setting)
