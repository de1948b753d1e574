"""After RankTxNet (Kumar, Brahma, Karnick and Rai, 2020): a score for each sentence in its context, and a sort.

ListMLE: loss = sum over true places k of logsumexp(scores at k and later) - score at k
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from posdiff.core.method import Frozen, Parts
from posdiff.core.section import setting
from posdiff.core.sets import Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import SetTransformer
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.config import SequenceMethodConfig
from posdiff.sequence.decoders import best_orders, judged_by_pairs

_HEADS, _HEAD_LAYERS, _HEAD_WIDTH = 8, 5, 200


class RankTxNetConfig(SequenceMethodConfig):
    kind: Literal["ranktxnet"] = "ranktxnet"
    layers: int = setting(2, "Of the Transformer over a text's sentences.", ge=0)
    dropout: float = setting(0.1, "In those layers.", ge=0, lt=1)

    def model(self, parts: Parts) -> "RankTxNet":
        return RankTxNet(self, parts)


class InContext(Encoder):
    """The Transformer is part of the encoder, since it trains at that one's rate."""

    def __init__(self, config: RankTxNetConfig, parts: Parts) -> None:
        super().__init__()
        self.alone = parts.encoder.build(parts.backend)
        self.width = self.alone.width
        self.together = SetTransformer(self.width, config.layers, parts.backend, config.dropout, _HEADS, 4 * self.width)

    def load_pretrained(self) -> None:
        self.alone.load_pretrained()

    def frozen(self) -> list[Frozen]:
        return self.alone.frozen()

    def forward(self, batch: SetBatch) -> Features:
        return Features(self.together(self.alone(batch).vectors.float(), batch.packing))


class RankTxNet(Trainable):
    def __init__(self, config: RankTxNetConfig, parts: Parts) -> None:
        super().__init__()
        self.encoder = InContext(config, parts)
        inputs = [self.encoder.width, *[_HEAD_WIDTH] * (_HEAD_LAYERS - 2)]
        hidden = [layer for width in inputs for layer in (nn.Linear(width, _HEAD_WIDTH), nn.ReLU())]
        self.score = nn.Sequential(*hidden, nn.Linear(_HEAD_WIDTH, 1))

    def _scores(self, batch: SetBatch) -> Tensor:
        return self.score(self.encoder(batch).vectors)[:, 0].float()

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        scores, slots = batch.packing.pad(self._scores(batch)), batch.packing.pad(truth.slots, -1)
        earlier = slots[:, None] < slots[:, :, None]  # [sets, i, j]: j comes before i, or is padding
        rivals = scores[:, None].masked_fill(earlier, -torch.inf).logsumexp(2)
        return batch.packing.unpad(rivals - scores).sum()

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        solutions = []
        for scores in np.split(self._scores(batch).numpy(force=True), batch.packing.offsets[1:-1]):
            before = np.repeat(scores[:, None], len(scores), 1)  # whose best order is the sorted one
            solutions.append(judged_by_pairs(before, best_orders(before, max(orders, 1)), orders))
        return solutions
