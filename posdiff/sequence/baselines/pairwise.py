"""Models that score "i comes before j": an MLP with a hinge loss, and the neural position embedding."""

from abc import abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.sort_story import SortStoryConfig
from posdiff.sequence.decoders import best_orders, judged_by_pairs


class PairwiseConfig(SortStoryConfig):
    kind: Literal["pairwise"] = "pairwise"

    def model(self, parts: Parts) -> "HingePairs":
        return HingePairs(self, parts.encoder.build(parts.backend))


class NpeConfig(SortStoryConfig):
    kind: Literal["npe"] = "npe"
    margin: float = setting(1.0, "By which a later sentence should lie further out.", gt=0)

    def model(self, parts: Parts) -> "PositionEmbedding":
        return PositionEmbedding(self, parts.encoder.build(parts.backend))


class PairScorer(Trainable):
    @abstractmethod
    def scores(self, batch: SetBatch) -> Tensor:
        """For each of `packing.pairs`, the score of placing i before j."""

    @abstractmethod
    def penalties(self, batch: SetBatch) -> Tensor:
        """For each pair, the loss if i does come before j."""

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        i, j = batch.packing.pairs
        weights = (truth.slots[i] < truth.slots[j]) * 2 / (batch.packing.size_of[i] - 1).clamp(min=1)
        return (self.penalties(batch) * weights).sum()

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        sizes, solutions = batch.packing.sizes, []
        for size, flat in zip(sizes, self.scores(batch).cpu().split([n * n for n in sizes]), strict=True):
            before = flat.view(size, size).numpy()
            solutions.append(judged_by_pairs(before, best_orders(before, max(orders, 1)), orders))
        return solutions


class HingePairs(PairScorer):
    def __init__(self, config: PairwiseConfig, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        # The first layer on a concatenated pair is the sum of two halves, each computed once per element.
        self.halves = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(encoder.width, 2 * config.width))
        self.compare = nn.Sequential(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(config.width, 1))

    def scores(self, batch: SetBatch) -> Tensor:
        i, j = batch.packing.pairs
        as_first, as_second = self.halves(self.encoder(batch).vectors).chunk(2, 1)
        return self.compare(as_first.index_select(0, i) + as_second.index_select(0, j))[:, 0].float()

    def penalties(self, batch: SetBatch) -> Tensor:
        scores = self.scores(batch)
        return (1 - scores + scores.index_select(0, batch.packing.mirrored_pairs)).relu()


class PositionEmbedding(PairScorer):
    """Later elements lie further from the origin, along every axis."""

    def __init__(self, config: NpeConfig, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.margin = config.margin
        self.embed = nn.Sequential(config.mlp(encoder.width, 16), nn.ReLU())

    def penalties(self, batch: SetBatch) -> Tensor:
        i, j = batch.packing.pairs
        x = self.embed(self.encoder(batch).vectors).float()
        return (self.margin - (x.index_select(0, j) - x.index_select(0, i))).relu().square().mean(1)

    def scores(self, batch: SetBatch) -> Tensor:
        return -self.penalties(batch)  # the paper maximises the penalty itself, which would reverse the story
