"""A pair term for an encoder that has no scores of its own.

    logit[r, e, f] = w[r] . gelu(a[e] + b[f] + c[e] c[f] + o[how far f is after e in the draft])

The relations r are that f is next to e along each axis, and that it is anywhere after e. Their opposites are
transposes. The last is only trained on: every pair then teaches the encoder, and not just the neighbours.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.nn.batch import Truth
from posdiff.nn.encoder import Features
from posdiff.nn.ops.slot_head import FORBIDDEN
from posdiff.slots.board import Board
from posdiff.slots.pairs import Pairs, PairTerm

_HIDDEN = 128
_DROPOUT = 0.1
_REACH = 2  # offsets beyond it are alike
_NO_DRAFT = 2 * _REACH + 1
_PRECEDENCE_WEIGHT = 2.0


class _Scores(NamedTuple):
    mates: Tensor  # [B, D, E, E + 1]: the log chance of each mate, and last of none
    precedence: Tensor  # [B, E, E]: the log chance that the first element is anywhere before the second


class LearnedPairs(PairTerm):
    def __init__(self, width: int, axes: int) -> None:
        super().__init__()
        self.roles = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(width, 4 * _HIDDEN))
        self.onward, self.open = nn.Linear(_HIDDEN, axes + 1), nn.Linear(_HIDDEN, 2 * axes)
        self.offset = nn.Embedding(_NO_DRAFT + 1, _HIDDEN)
        nn.init.normal_(self.offset.weight, std=0.5)

    def score(self, features: Features, board: Board, turns: Tensor | None, ranks: Tensor | None) -> Pairs:
        if any(one.rotation for one in board.batch.sets):
            raise InputError("only a model with the `piece` or `border` encoder can turn pieces")
        a, b, c, alone = board.padded(self.roles(features.vectors)).chunk(4, 2)
        offsets = board.indices.neighbours.new_full((1,), _NO_DRAFT)
        if ranks is not None:
            ranks = board.padded(ranks)
            offsets = (ranks[:, None] - ranks[:, :, None]).clamp(-_REACH, _REACH) + _REACH
        hidden = a[:, :, None] + b[:, None] + c[:, :, None] * c[:, None] + self.offset(offsets)
        relations = self.onward(F.gelu(hidden)).float().movedim(3, 1)
        onward, before = relations[:, :-1], relations[:, -1]
        is_other = board.is_element[:, None] & ~torch.eye(board.slots, dtype=torch.bool, device=board.device)
        onward = onward + self.known(features, board)
        logits = torch.cat([onward, onward.mT], 1).masked_fill(~is_other[:, None], FORBIDDEN)
        mates = torch.cat([logits, self.open(F.gelu(alone)).float().mT[..., None]], 3).log_softmax(3)
        precedence = F.logsigmoid(before - before.mT).masked_fill(~(is_other & is_other.mT), FORBIDDEN)
        return Pairs(
            features.vectors, board.indices.neighbours.new_zeros(len(features.vectors)), _Scores(mates, precedence)
        )

    def known(self, features: Any, board: Board) -> Tensor | float:
        """[B, axes, E, E]: what an encoder adds to the logits of neighbours."""
        return 0

    def chances(self, pairs: Pairs, board: Board) -> tuple[Tensor, Tensor]:
        chances = pairs.scores.mates.exp() * board.is_element[:, None, :, None]
        return chances[..., :-1], chances[..., -1]

    def loss(self, pairs: Pairs, board: Board, truth: Truth) -> Tensor:
        """Identical elements have the same scores, so it does not matter which of them is named as the mate."""
        answer = board.answer(truth.slots)
        is_held, none = board.is_element.gather(1, answer), answer.new_full((1,), board.slots)
        mates = board.indices.from_neighbours(answer.where(is_held, none)[:, None, :, None], none)
        by_slot = pairs.scores.mates.take_along_dim(answer[:, None, :, None], 2)
        mate_loss = -(by_slot.gather(3, mates)[..., 0].mean(1) * is_held).sum()

        slots, others = board.padded(truth.slots), (board.is_element.sum(1) - 1).clamp(min=1)
        is_before = (slots[:, :, None] < slots[:, None]) & board.is_element[:, :, None]
        precedence_loss = -(2 * (pairs.scores.precedence * is_before).sum((1, 2)) / others).sum()
        return mate_loss + _PRECEDENCE_WEIGHT * precedence_loss
