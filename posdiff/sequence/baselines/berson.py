"""BERSON (Cui, Li and Zhang, 2020): BERT reads every pair, and a pointer network reads their relations.

r(i, j) = [BERT's vector of the pair, its before-or-after softmax]
score(j) = v . tanh(LSTM state + key(j) + W [r(last, j), r(second last, j), mean r(j, free), mean r(free, j)])
"""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import Ints
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import SetTransformer
from posdiff.nn.hardware import full_precision
from posdiff.sequence.baselines.pointer import Context, Pointer, PointerConfig, picked
from posdiff.sequence.encoders.finetuned import Reading, fine_tuned

_LAYERS, _HEADS, _DROPOUT = 2, 8, 0.1
_IGNORED = -1e9


class BersonConfig(PointerConfig):
    kind: Literal["berson"] = "berson"
    pair_weight: float = setting(0.1, "Of the loss on which of a pair is the earlier.", ge=0)

    def model(self, parts: Parts) -> "Berson":
        return Berson(self, parts)


def _attended(values: Tensor, scores: Tensor, allowed: Tensor) -> Tensor:
    return (scores.float().masked_fill(~allowed, _IGNORED).softmax(-1)[..., None] * values).sum(-2)


def _compared(sizes: tuple[int, ...]) -> Ints:
    """[3, pairs]: the set, i and j, for i other than j. A lone sentence is paired with itself."""
    masks = [~np.eye(size, dtype=bool) | (size == 1) for size in sizes]
    return np.array([(index, i, j) for index, mask in enumerate(masks) for i, j in np.argwhere(mask)]).T


class Berson(Pointer):
    def __init__(self, config: BersonConfig, parts: Parts) -> None:
        super().__init__(config)
        self.pair_weight = config.pair_weight
        self.encoder = fine_tuned(parts.encoder, config.kind).build(parts.backend)
        width = self.encoder.width
        self.classify = nn.Linear(width, 2)
        self.token_score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))
        self.pair_score = nn.Linear(width, 1, bias=False)
        self.together = SetTransformer(width, _LAYERS, parts.backend, _DROPOUT, _HEADS, 4 * width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.relate = nn.Linear(width + 2, 4 * width, bias=False)  # W's four blocks, applied before any gathering
        self.query, self.key, self.point = nn.Linear(width, width), nn.Linear(2 * width, width), nn.Linear(width, 1)

    def _summarise(self, reading: Reading) -> Tensor:
        """[pairs, 3, width]: the pair, its first sentence and its second."""
        scores = self.token_score(reading.states)[..., 0]
        return torch.stack(
            [reading.pooled, *(_attended(reading.states, scores, reading.sides == n) for n in (0, 1))], 1
        )

    def condition(self, batch: SetBatch) -> Context:
        packing, compared = batch.packing, _compared(batch.packing.sizes)
        read = self.encoder.read_pairs(batch, np.array(packing.offsets)[compared[0]] + compared[1:], self._summarise)
        shape, at = (len(packing), *[max(packing.sizes)] * 2), tuple(packing.tensor(compared))
        pair, as_first, as_second = read.new_zeros(*shape, *read.shape[1:]).index_put(at, read).unbind(3)
        present = read.new_zeros(shape).index_put(at, read.new_ones(len(read))) > 0

        views = torch.cat([as_first, as_second.transpose(1, 2)], 2)
        alone = _attended(views, self.pair_score(views)[..., 0], present.repeat(1, 1, 2))
        in_context = self.together(packing.unpad(alone), packing).float()
        keys = self.key(torch.cat([alone, packing.pad(in_context)], 2))
        logits = self.classify(pair).float()
        relations = self.relate(torch.cat([pair, logits.softmax(3)], 3)).float() * present[..., None]
        last, second_last, to_free, from_free = relations.chunk(4, 3)
        future = (from_free + to_free.transpose(1, 2)) / packing.tensor(packing.sizes)[:, None, None, None]
        return alone, packing.mean(in_context), keys, last, second_last, future, logits

    def scores(self, context: Context, placed: Tensor, free: Tensor) -> Tensor:
        alone, start, keys, last, second_last, future, _ = context
        sets, beams, steps, size = free.shape
        inputs = F.pad(picked(alone, placed), (0, 0, 1, 0)).flatten(0, 1)
        hidden = start.repeat_interleave(beams, 0)[None]
        with full_precision(free.device):
            states = self.lstm(inputs, (hidden, torch.zeros_like(hidden)))[0][:, -steps:].unflatten(0, (sets, beams))
        # Row `size` is all zeros, and stands for a sentence that is not there.
        recent = F.pad(placed, (2, 0), value=size)[..., -steps - 1 :]
        last, second_last = (F.pad(relation, (0, 0, 0, 0, 0, 1)) for relation in (last, second_last))
        history = picked(last, recent[..., 1:]) + picked(second_last, recent[..., :-1])
        ahead = (free.flatten(1, 2).float() @ future.flatten(2)).view(history.shape)
        return self.point(torch.tanh(self.query(states)[..., None, :] + keys[:, None, None] + history + ahead))[..., 0]

    def extra_loss(self, context: Context, batch: SetBatch, truth: Truth) -> Tensor:
        slots, size = batch.packing.pad(truth.slots, -1), batch.packing.tensor(batch.packing.sizes)
        slot, other = slots[:, :, None], slots[:, None]
        losses = F.cross_entropy(context[-1].movedim(3, 1), (slot < other).long(), reduction="none")
        counted = (slot != other) & (slot >= 0) & (other >= 0)
        return self.pair_weight * ((losses * counted).sum((1, 2)) / (size - 1).clamp(min=1)).sum()
