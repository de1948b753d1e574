"""A denoiser for sequences that reasons about pairs.

x_0 is each element's expected rank under the probabilities that one element precedes another. Their
logits add up what the content says, what x_t says, and a correction that sees where each element's
likely neighbours now stand.
"""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.method import DenoiserConfig
from posdiff.core.section import setting
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import HEAD_SIZE, SetTransformer
from posdiff.nn.encoder import Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ragged import Packing

STEP_WIDTH = 64
ADJACENCY_WEIGHT = 0.3


class PrecedenceConfig(DenoiserConfig):
    kind: Literal["precedence"] = "precedence"
    width: int = setting(256, "Of the set Transformer.", gt=0, multiple_of=HEAD_SIZE)
    layers: int = setting(2, "Its depth.", ge=0)
    dropout: float = setting(0.1, "In its layers.", ge=0, lt=1)

    builds_layout = True

    def build(self, setting: Setting) -> "PrecedenceDenoiser":
        if setting.dims != 1:
            raise InputError("the precedence denoiser orders sequences, not grids")
        return PrecedenceDenoiser(self, setting)


class Pairs(NamedTuple):
    """All but `summary` follow `packing.pairs`."""

    summary: Tensor
    before: Tensor  # logit that i precedes j
    log_next: Tensor  # that j is the next after i; (i, i) stands for "i is last"
    log_previous: Tensor  # that j is the one before i; (i, i) stands for "i is first"
    packing: Packing


def _log_softmax_by_row(pair_values: Tensor, packing: Packing) -> Tensor:
    row = packing.pairs[0]
    return pair_values - _row_sums(pair_values.exp(), packing).log().index_select(0, row)


def _row_sums(pair_values: Tensor, packing: Packing) -> Tensor:
    return pair_values.new_zeros(packing.total, *pair_values.shape[1:]).index_add(0, packing.pairs[0], pair_values)


class PrecedenceDenoiser(Denoiser):
    repeatable = True

    def __init__(self, config: PrecedenceConfig, setting: Setting) -> None:
        super().__init__()
        self.schedule = setting.schedule
        self.embed = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(setting.width, config.width))
        self.together = SetTransformer(config.width, config.layers, setting.backend, config.dropout)
        self.roles = nn.Linear(config.width, 3 * config.width)
        self.relate = nn.Sequential(nn.GELU(), nn.Linear(config.width, 2))
        self.summarise = nn.Linear(config.width, STEP_WIDTH)
        self.state = nn.Sequential(nn.Linear(7, STEP_WIDTH), nn.GELU(), nn.Linear(STEP_WIDTH, STEP_WIDTH))
        self.step = SetTransformer(STEP_WIDTH, 1, setting.backend)
        self.correct = nn.Linear(STEP_WIDTH, 3)
        nn.init.zeros_(self.correct.weight)
        nn.init.zeros_(self.correct.bias)

    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> Pairs:
        packing = batch.packing
        i, j = packing.pairs
        x = self.together(self.embed(features.vectors).float(), packing)
        as_first, shared, as_second = self.roles(x).chunk(3, 1)
        joined = as_first.index_select(0, i) + as_second.index_select(0, j)
        before, follows = self.relate(joined + shared.index_select(0, i) * shared.index_select(0, j)).float().unbind(1)
        follows = follows.clamp(-30, 30)
        return Pairs(
            self.summarise(x).float(),
            before - before.index_select(0, packing.mirrored_pairs),
            _log_softmax_by_row(follows, packing),
            _log_softmax_by_row(follows.index_select(0, packing.mirrored_pairs), packing),
            packing,
        )

    def capturable(self, context: Pairs) -> bool:
        return True

    def repeated(self, context: Pairs, packing: Packing) -> Pairs:
        times = packing.total // context.packing.total
        return Pairs._make([*(torch.cat([part] * times) for part in context[:-1]), packing])

    def forward(self, x_t: Tensor, t: Tensor, context: Pairs) -> list[Tensor]:
        packing = context.packing
        i, j = packing.pairs
        with full_precision(x_t.device):
            alpha_bar = self.schedule.level(t, packing)
            # The log-likelihood ratio of swapping two elements is proportional to their gap in this.
            evidence = (x_t * alpha_bar.sqrt() / (1.02 - alpha_bar))[:, 0]
            gap = evidence[j] - evidence[i]
            draft = self._expected_positions(context.before + 0.5 * gap, packing)

            both = torch.cat([draft, x_t * alpha_bar.sqrt()], 1)
            likely = torch.stack([context.log_next, context.log_previous], 1).exp()
            neighbours = _row_sums(likely * draft.index_select(0, j), packing) - draft
            level = [alpha_bar, (1.02 - alpha_bar).log() / 2, packing.size_of[:, None].log() - 2]
            state = self.state(torch.cat([both, neighbours, *level], 1))
            correction = self.correct(self.step(context.summary + state, packing))
            first, other = correction.index_select(0, i), correction.index_select(0, j)
            content_weight, gap_weight = (first + other)[:, 1:].exp().unbind(1)
            logits = content_weight * context.before + 0.5 * gap_weight * gap + 4 * (other - first)[:, 0]
            return [self._expected_positions(logits, packing)]

    @staticmethod
    def _expected_positions(before: Tensor, packing: Packing) -> Tensor:
        rank_plus_half = _row_sums(torch.sigmoid(-before), packing)  # (i, i) brings the half
        return (2 * rank_plus_half / packing.size_of - 1)[:, None]

    def extra_loss(self, context: Pairs, truth: Truth) -> Tensor:
        i, j = context.packing.pairs
        size, slot, other = context.packing.size_of[i], truth.slots[i], truth.slots[j]
        precedence = F.softplus(-context.before) * (slot < other) * 2 / (size - 1).clamp(min=1)
        is_next, is_previous = other == (slot + 1).minimum(size - 1), other == (slot - 1).clamp(min=0)
        adjacency = -(context.log_next * is_next + context.log_previous * is_previous) / 2
        return (precedence + ADJACENCY_WEIGHT * adjacency).sum()
