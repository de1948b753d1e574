"""x_0 as the least-squares layout of springs along likely seams. It works in cells, so any grid fits."""

from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from posdiff import ops
from posdiff.blocks import HEAD_SIZE, SetTransformer
from posdiff.denoiser.base import Denoiser, DenoiserConfig, Setting
from posdiff.denoiser.seam.layout import LEAST_LOG_CHANCE, SOLVES, Knobs, Layout, knobs_from
from posdiff.denoiser.seam.matching import directions_of, log_open_sides, loop_support, placed_mates, take
from posdiff.denoiser.seam.turns import estimate_turns
from posdiff.errors import InputError
from posdiff.features import Features, SideCodes
from posdiff.hardware import full_precision
from posdiff.ops.candidates import fit
from posdiff.sets import SetBatch, Truth
from posdiff_kernels.seam_scores import IMPOSSIBLE

LOOP_ROUNDS = 2
FACING_WEIGHT = 0.05
_FIRST_SINKHORN_ROUNDS, _LATER_SINKHORN_ROUNDS = 8, 6
_LOOP_FLOOR = 0.02  # support below about this counts for little
_ANCHOR_STIFFNESS = 0.9  # per unit of position squared, before the network's say
_ANCHOR_RANGE = 8.0  # in e-folds
_USUAL_SIDE = 8  # cells


class SeamConfig(DenoiserConfig):
    kind: Literal["seam"] = "seam"
    width: int = Field(64, gt=0, multiple_of=HEAD_SIZE)
    layers: int = Field(1, ge=0)
    candidates: int = Field(16, ge=2)  # mates kept per side in training; three times as many in solving

    builds_layout = True

    def build(self, setting: Setting) -> "SeamHead":
        if setting.dims != 2:
            raise InputError("the seam denoiser solves puzzles, not sequences")
        return SeamHead(self, setting)


class Seams(NamedTuple):
    batch: SetBatch
    codes: SideCodes
    candidates: ops.Candidates
    stages: list[ops.Matching]  # before and after each round of loop support
    log_facing: Tensor  # [sides, 4]: which way each side looks as if it faces
    turns: Tensor
    embedded: Tensor
    traits: Tensor  # [total, 2]: the size of each piece's puzzle, and how much of it is missing
    layout: Layout


class SeamHead(Denoiser):
    def __init__(self, config: SeamConfig, setting: Setting) -> None:
        super().__init__()
        self.keep, self.schedule, self.backend = config.candidates, setting.schedule, setting.backend
        self.loops = nn.Linear(1, 2 * LOOP_ROUNDS)
        self.facing = nn.Linear(setting.width // 4, 4)
        self.embed = nn.Linear(setting.width, config.width)
        self.state = nn.Linear(3, config.width)
        self.together = SetTransformer(config.width, config.layers, setting.backend)
        self.anchor = nn.Linear(config.width, 4)
        last = nn.Linear(32, SOLVES * len(Knobs._fields))
        self.knobs = nn.Sequential(nn.Linear(4, 32), nn.GELU(), last)
        for parameter in (*self.loops.parameters(), *last.parameters()):
            nn.init.zeros_(parameter)

    def capturable(self, seams: Seams) -> bool:
        return seams.layout.springs.direct

    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> Seams:
        if features.sides is None:
            raise InputError("the seam denoiser needs encoder.kind=border")
        with full_precision(batch.device):
            keep, rotations = self.keep if self.training else 3 * self.keep, [one.rotation for one in batch.sets]
            candidates = ops.seam_candidates(features.sides, batch.packing, rotations, keep, self.backend)
            mates, log_open = candidates.mates, log_open_sides(batch)
            logits, stages = self._match(candidates, log_open, batch)

            by_side = features.vectors.float().view(batch.packing.total, 4, -1)
            log_facing = self.facing(by_side.flatten(0, 1)).log_softmax(1)
            if turns is None:
                turns = estimate_turns(batch, mates, stages[-1].log_mate, log_facing)
            directions = directions_of(turns)
            opposed = take(directions.flatten(), mates) == directions.view(-1, 1) ^ 2
            layout = Layout(
                batch, mates, logits.where(opposed, IMPOSSIBLE), log_open, stages[-1], directions, self.backend
            )
            upright = torch.zeros_like(by_side).scatter(1, directions[..., None].expand_as(by_side), by_side)
            embedded = self.embed(upright.flatten(1))
        return Seams(batch, features.sides, candidates, stages, log_facing, turns, embedded, _traits(batch), layout)

    def _match(
        self, candidates: ops.Candidates, log_open: Tensor, batch: SetBatch
    ) -> tuple[Tensor, list[ops.Matching]]:
        """Sinkhorn; then, each round, Sinkhorn again on logit + gain log(1 + loop support / floor)."""
        logits, problem = candidates.logits, (candidates.mates, log_open, batch.packing, self.backend)
        stages = [ops.symmetric_sinkhorn(logits, *problem, rounds=_FIRST_SINKHORN_ROUNDS)]
        for gain, floor in self.loops(log_open.new_ones(1)).exp().view(LOOP_ROUNDS, 2):
            support = loop_support(stages[-1].log_mate, candidates.mates)
            logits = torch.addcmul(candidates.logits, gain, torch.log1p(support / (_LOOP_FLOOR * floor)))
            stages.append(
                ops.symmetric_sinkhorn(logits, *problem, rounds=_LATER_SINKHORN_ROUNDS, start=stages[-1].log_scale)
            )
        return logits, stages

    def forward(self, x_t: Tensor, t: Tensor, seams: Seams) -> list[Tensor]:
        packing, layout = seams.batch.packing, seams.layout
        with full_precision(x_t.device):
            # cell = centre + reach position; and x_t / signal = x_0 + noise, of variance (1 - alpha_bar) / alpha_bar
            alpha_bar, reach = self.schedule.level(t, packing), seams.batch.extent / 2
            signal, noisiness, reach_squared = alpha_bar.sqrt(), (1 - alpha_bar) / alpha_bar, reach.square()
            seen = torch.addcmul(layout.centre, reach, x_t / signal)

            state = self.state(torch.cat([x_t * signal, alpha_bar], 1))
            guess, log_pull = self.anchor(self.together(seams.embedded + state, packing)).chunk(2, 1)
            guess = guess.tanh()
            pull = log_pull.clamp(-_ANCHOR_RANGE, _ANCHOR_RANGE).exp() * (_ANCHOR_STIFFNESS / reach_squared)
            anchors = layout.pins.plus(pull, torch.addcmul(layout.centre, reach, guess))

            knobs = self._knobs(alpha_bar, noisiness, seams.traits)
            cells = torch.stack(layout.drafts(seen, noisiness * reach_squared, anchors, knobs))
            return [guess, *(cells - layout.centre) / reach]

    def _knobs(self, alpha_bar: Tensor, noisiness: Tensor, traits: Tensor) -> list[Knobs]:
        """They follow the puzzle's traits and the noise, as half the log of its deviation in cells."""
        noise = torch.add((noisiness * (_USUAL_SIDE / 2) ** 2).log(), traits[:, :1], alpha=2) / 4
        return knobs_from(self.knobs(torch.cat([noise, alpha_bar, traits], 1)))

    def extra_loss(self, seams: Seams, truth: Truth) -> Tensor:
        with full_precision(truth.slots.device):
            true_mates, touches = placed_mates(truth.slots, truth.turns, seams.batch)
            facing = F.nll_loss(seams.log_facing, directions_of(truth.turns).flatten(), reduction="sum")
            scoring, matching = _scoring_loss(seams, true_mates, touches), _matching_loss(seams, true_mates, touches)
            return (scoring + matching + FACING_WEIGHT * facing) / 4


def _traits(batch: SetBatch) -> Tensor:
    """Beyond the sizes met in training, the knobs stay as they were there."""
    cells = np.array([one.grid.cells for one in batch.sets])
    size, missing = np.log(cells**0.5 / _USUAL_SIDE).clip(-1, 1), 1 - batch.packing.sizes / cells
    return batch.packing.spread(np.stack([size, 5 * missing], 1), torch.float32)  # a fifth missing counts as 1


def _scoring_loss(seams: Seams, true_mates: Tensor, touches: Tensor) -> Tensor:
    """Cross-entropy over all mates, so that a true seam that missed the short list still learns.

    A seam's logit is the sum of its two sides' fits, and the loss meets it once from each side.
    """
    query, key, gain, bias = (part.flatten(0, 1) for part in seams.codes)
    fits = fit((query * take(key, true_mates)).sum(1), gain, bias)
    return (seams.candidates.log_total.sub(fits, alpha=2) * touches).sum()


def _matching_loss(seams: Seams, true_mates: Tensor, touches: Tensor) -> Tensor:
    """Cross-entropy of Sinkhorn's chances, averaged over the stages. A side whose mate is not listed counts as open."""
    is_true = (
        (seams.candidates.mates == true_mates[:, None]) & touches[:, None] & (seams.candidates.logits > IMPOSSIBLE)
    )
    log_mate, log_open, _ = (torch.stack(parts) for parts in zip(*seams.stages, strict=True))
    log_true = torch.where(is_true.any(1), (log_mate * is_true).sum(2), log_open)
    return log_true.clamp(min=LEAST_LOG_CHANCE).sum() / -len(seams.stages)
