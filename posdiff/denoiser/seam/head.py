"""x_0 as the least-squares layout of springs along likely seams. It works in cells, so any grid fits."""

import math
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from posdiff.blocks import HEAD_SIZE, SetTransformer
from posdiff.denoiser.base import Denoiser, DenoiserConfig, Setting
from posdiff.denoiser.seam.candidates import IMPOSSIBLE, Candidates, find_candidates, seam_logits
from posdiff.denoiser.seam.matching import (
    Matching,
    directions_of,
    log_open_sides,
    loop_support,
    placed_mates,
    sinkhorn,
    steps,
    take,
)
from posdiff.denoiser.seam.springs import settle
from posdiff.denoiser.seam.turns import agree_on_turns, most_upright
from posdiff.diffusion.space import Space
from posdiff.errors import InputError
from posdiff.features import Features, SideCodes
from posdiff.hardware import full_precision
from posdiff.sets import SetBatch, Truth

SOLVES = 3
LOOP_ROUNDS = 2
PIN_STIFFNESS = 1e4
FACING_WEIGHT = 0.05
_SPACE = Space(2, "centres")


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
    candidates: Candidates
    stages: list[Matching]  # before and after each round of loop support
    log_open: Tensor
    log_facing: Tensor  # [sides, 4]: which way each side looks as if it faces
    turns: Tensor
    logits: Tensor  # with loop support, and only between sides that face each other under `turns`
    embedded: Tensor
    pinned: Tensor  # [total, 3]: stiffness, row, column


class Knobs(NamedTuple):
    """Learned factors of one solve, per piece. Each starts at 1."""

    distrust: Tensor
    tolerance: Tensor
    sharpness: Tensor
    stiffness: Tensor
    frame_sharpness: Tensor
    frame_stiffness: Tensor
    trust: Tensor
    slack: Tensor


class SeamHead(Denoiser):
    def __init__(self, config: SeamConfig, setting: Setting) -> None:
        super().__init__()
        self.keep, self.schedule = config.candidates, setting.schedule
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

    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> Seams:
        if features.sides is None:
            raise InputError("the seam denoiser needs encoder.kind=border")
        packing = batch.packing
        with full_precision(batch.device):
            keep = self.keep if self.training else 3 * self.keep
            candidates, log_open = find_candidates(features.sides, batch, keep), log_open_sides(batch)
            mates, logits = candidates.mates, candidates.logits
            stages = [sinkhorn(logits, mates, log_open, packing, rounds=8)]
            for gain, floor in self.loops(log_open.new_ones(1)).exp().view(-1, 2):
                support = loop_support(stages[-1].log_mate, mates)
                logits = candidates.logits + gain * torch.log1p(support / (0.02 * floor))
                stages.append(sinkhorn(logits, mates, log_open, packing, 6, stages[-1].log_scale))

            by_side = features.vectors.float().view(4 * packing.total, -1)
            log_facing = self.facing(by_side).log_softmax(1)
            if turns is None:
                turns = _estimate_turns(batch, mates, stages[-1].log_mate, log_facing)
            directions = directions_of(turns)
            logits = logits.masked_fill(take(directions, mates) != (directions[:, None] + 2) % 4, IMPOSSIBLE)
            upright = (torch.arange(4, device=batch.device) + turns[:, None]) % 4
            by_direction = take(by_side, upright + 4 * torch.arange(packing.total, device=batch.device)[:, None])
            embedded = self.embed(by_direction.flatten(1))
        return Seams(
            batch, features.sides, candidates, stages, log_open, log_facing, turns, logits, embedded, _pins(batch)
        )

    def forward(self, x_t: Tensor, t: Tensor, seams: Seams) -> list[Tensor]:
        packing, extent = seams.batch.packing, seams.batch.extent
        with full_precision(x_t.device):
            alpha_bar, cells = self.schedule.level(t, packing), extent.prod(1, keepdim=True)
            seen = _SPACE.to_cells(x_t / alpha_bar.sqrt(), extent)
            variance = (1 - alpha_bar) / alpha_bar * (extent / 2) ** 2
            # Beyond the sizes met in training, the knobs stay as they were there.
            size = (cells.sqrt() / 8).log().clamp(-1, 1)
            noise = ((1 - alpha_bar) / alpha_bar * 16).log() / 4 + size / 2
            level = torch.cat([noise, alpha_bar, size, 5 - 5 * packing.size_of[:, None] / cells], 1)
            all_knobs = self.knobs(level).clamp(-5, 5).exp().view(packing.total, SOLVES, -1, 1, 1)

            state = self.state(torch.cat([x_t * alpha_bar.sqrt(), alpha_bar], 1))
            guess, log_pull = self.anchor(self.together(seams.embedded + state, packing)).chunk(2, 1)
            drafts = [guess.tanh()]
            pull = log_pull.clamp(-8, 8).exp() * 3.6 / extent**2
            load = pull * _SPACE.to_cells(drafts[0], extent) + seams.pinned[:, :1] * seams.pinned[:, 1:]
            pull = pull + seams.pinned[:, :1]

            # From here on, seams are [pieces, 4 sides, candidates].
            mates = seams.candidates.mates
            others, step = (mates // 4).view(packing.total, 4, -1), steps(directions_of(seams.turns)).view(-1, 4, 2)

            def misfit(layout: Tensor) -> Tensor:
                return (take(layout, others) - (layout[:, None] + step)[:, :, None]) ** 2

            gated = seams.logits.view_as(others) - (misfit(seen) / (4 * variance[:, None, None] + 0.5)).sum(3)
            layout, off, matching = seen, torch.zeros_like(gated), seams.stages[-1]
            for index in range(SOLVES):
                knobs = Knobs(*all_knobs[:, index].unbind(1))
                logits = gated - math.e * knobs.distrust * torch.log1p(off / (knobs.tolerance * math.exp(2 - index)))
                matching = sinkhorn(logits.flatten(0, 1), mates, seams.log_open, packing, 3, matching.log_scale)
                log_mate, log_open = matching.log_mate.view_as(others), matching.log_open.view(-1, 4, 1)
                spring = (log_mate.clamp(min=-20) * (1 + math.e * knobs.sharpness)).exp() * 10 * knobs.stiffness
                spring = spring / (1 + off * knobs.slack * math.exp(1 + index))
                frame = (log_open.clamp(min=-20) * (1 + math.e * knobs.frame_sharpness)).exp()
                frame = frame * knobs.frame_stiffness / math.e
                trust = knobs.trust[:, 0] / variance

                stretch = spring[..., None] * step[:, :, None]
                push = (-stretch.sum((1, 2))).index_add(0, others.flatten(), stretch.flatten(0, 2))
                layout = settle(
                    others.flatten(1),
                    spring.flatten(1),
                    load + trust * seen + push + (frame * (step > 0)).sum(1) * (extent - 1),
                    pull + trust + (frame * step.abs()).sum(1),
                    layout,
                    packing,
                )
                # The pieces of a complete puzzle have the grid's centre as their mean.
                drift = take(packing.mean(layout), packing.set_of) - (extent - 1) / 2
                layout = layout - drift * (packing.size_of[:, None] / cells) ** 2 * (seams.pinned[:, :1] == 0)
                drafts.append(_SPACE.to_positions(layout, extent))
                off = misfit(layout.detach()).sum(3)
        return drafts

    def extra_loss(self, seams: Seams, truth: Truth) -> Tensor:
        with full_precision(truth.slots.device):
            true_mates, touches = placed_mates(truth.slots, truth.turns, seams.batch)
            # Over all mates, so that a true seam that missed the short list still learns.
            among_all = (seams.candidates.log_total - seam_logits(seams.codes, true_mates)) * touches
            is_true = (seams.candidates.mates == true_mates[:, None]) & touches[:, None]
            is_true &= seams.candidates.logits > IMPOSSIBLE
            matched = -sum(
                (stage.log_mate.clamp(min=-20) * is_true).sum(1) + stage.log_open.clamp(min=-20) * ~is_true.any(1)
                for stage in seams.stages
            )
            facing = F.nll_loss(seams.log_facing, directions_of(truth.turns), reduction="none")
            return (among_all + matched / len(seams.stages) + FACING_WEIGHT * facing).sum() / 4


def _estimate_turns(batch: SetBatch, mates: Tensor, log_mate: Tensor, log_facing: Tensor) -> Tensor:
    turns = np.zeros(batch.packing.total, np.int64)
    for one, start in zip(batch.sets, batch.packing.offsets, strict=False):
        if not one.rotation:
            continue
        sides = slice(4 * start, 4 * (start + len(one)))
        own = agree_on_turns((mates[sides] - 4 * start).numpy(force=True), log_mate[sides].numpy(force=True))
        wanted = [pinned_turns - own[piece] for piece, (_, pinned_turns) in one.pins.items()]
        extra = most_upright(own, log_facing[sides].numpy(force=True), wanted or range(4))
        turns[start : start + len(one)] = (own + extra) % 4
    return batch.packing.tensor(turns)


def _pins(batch: SetBatch) -> Tensor:
    pinned = np.zeros((batch.packing.total, 3), np.float32)
    for one, start in zip(batch.sets, batch.packing.offsets, strict=False):
        for piece, (slot, _) in one.pins.items():
            pinned[start + piece] = PIN_STIFFNESS, *divmod(slot, one.grid.cols)
    return batch.packing.tensor(pinned)
