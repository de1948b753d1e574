"""From seam probabilities to a layout, in cells. Seams are [pieces, 4 sides, candidates] here."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.batch import SetBatch
from posdiff.nn.ragged import constant
from posdiff.puzzle.seams.probabilities import Probabilities
from posdiff.puzzle.seams.sides import steps, take
from posdiff.puzzle.seams.sinkhorn import Matching, symmetric_sinkhorn
from posdiff.puzzle.seams.springs import Springs
from posdiff_kernels.seam_scores import IMPOSSIBLE

SOLVES = 3
LEAST_LOG_CHANCE = -20.0
_PIN_STIFFNESS = 1e4
_SINKHORN_ROUNDS = 3
_SETTING_RANGE = 5.0  # a setting stays within this many e-folds of where it starts
_LEAST_VARIANCE = 0.5  # cells squared, of the offset between two neighbours in x_t


class SpringSettings(NamedTuple):
    """The learned settings of one solve, each [pieces, 1, 1]. `SpringLayout` has the formulas that they appear in."""

    distrust: Tensor
    tolerance: Tensor
    sharpness: Tensor
    stiffness: Tensor
    frame_sharpness: Tensor
    frame_stiffness: Tensor
    trust: Tensor
    slack: Tensor


# setting = floor + scale * exp(what the network says). Each solve forgives less misfit than the one before.
_SETTING_FLOORS = (0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_SETTING_SCALES = tuple(
    (math.e, math.exp(2 - solve), math.e, 10.0, math.e, 1 / math.e, 1.0, math.exp(1 + solve)) for solve in range(SOLVES)
)


def spring_settings(outputs: Tensor) -> list[SpringSettings]:
    """One for each solve, from [pieces, SOLVES * settings]."""
    factors = outputs.clamp(-_SETTING_RANGE, _SETTING_RANGE).exp().view(len(outputs), SOLVES, -1)
    values = torch.addcmul(
        constant(_SETTING_FLOORS, outputs.device), constant(_SETTING_SCALES, outputs.device), factors
    )
    columns = values.view(len(outputs), -1, 1, 1).unbind(1)
    count = len(SpringSettings._fields)
    return [SpringSettings(*columns[first : first + count]) for first in range(0, len(columns), count)]


class Ties(NamedTuple):
    """Springs from pieces to fixed points, summed for each piece and axis."""

    pull: Tensor  # their stiffness
    load: Tensor  # their stiffness times their point

    def plus(self, stiffness: Tensor, point: Tensor) -> "Ties":
        return Ties(self.pull + stiffness, torch.addcmul(self.load, stiffness, point))


class SpringLayout:
    """Holds all that no timestep changes."""

    def __init__(self, batch: SetBatch, likely: Probabilities, directions: Tensor, backend: Backend) -> None:
        self.packing = packing = batch.packing
        self.likely, self.backend, self.others = likely, backend, (likely.mates // 4).view(packing.total, 4, -1)
        opposed = take(directions.flatten(), likely.mates) == directions.view(-1, 1) ^ 2
        self.logits = likely.logits.where(opposed, IMPOSSIBLE).view_as(self.others)
        self.springs = Springs(self.others.flatten(1), packing)
        self.step = steps(directions).float()  # [pieces, 4, 2]: from a piece to its neighbour beyond each side
        self.across = self.step.abs()
        self.edge = self.step.clamp(min=0) * (batch.extent[:, None] - 1)  # the row or column of the frame there
        self.centre = (batch.extent - 1) / 2

        stiffness, cell = np.zeros((2, packing.total, 2), np.float32)
        for one, start in zip(batch.sets, packing.offsets, strict=False):
            for piece, (slot, _) in one.pins.items():
                stiffness[start + piece], cell[start + piece] = _PIN_STIFFNESS, divmod(slot, one.grid.cols)
        present = np.repeat([len(one) / one.grid.cells for one in batch.sets], packing.sizes)[:, None]
        tables = np.stack([stiffness, stiffness * cell, present**2 * (stiffness == 0)], dtype=np.float32)
        pull, load, self.centring = packing.tensor(tables)
        self.pins = Ties(pull, load)

    def drafts(self, seen: Tensor, variance: Tensor, anchors: Ties, all_knobs: list[SpringSettings]) -> list[Tensor]:
        """Ever better layouts, given that x_t shows each piece at `seen`, with this variance."""
        # logit -= sum over axes of misfit(seen) / (4 variance + least variance)
        gated = self.logits - (self._misfit(seen) / (4 * variance + _LEAST_VARIANCE)[:, None, None]).sum(3)
        layouts, matching, off = [seen], self.likely.stages[-1], None
        for settings in all_knobs:
            if len(layouts) > 1:
                off = self._misfit(layouts[-1].detach()).sum(3)
            matching = self._rematched(gated, off, settings, matching)
            ties = self._with_frame(anchors.plus(settings.trust[:, 0] / variance, seen), matching, settings)
            layouts.append(self._centred(self._settled(self._stiffness(matching, off, settings), ties, layouts[-1])))
        return layouts[1:]

    def _misfit(self, layout: Tensor) -> Tensor:
        """(mate's place - own place - step)^2, for each seam and axis."""
        return (take(layout, self.others) - (layout[:, None] + self.step)[:, :, None]).square()

    def _rematched(self, logits: Tensor, off: Tensor | None, settings: SpringSettings, before: Matching) -> Matching:
        """logit -= distrust log(1 + off / tolerance), where `off` is a seam's misfit in the last layout."""
        if off is not None:
            logits = torch.addcmul(logits, settings.distrust, torch.log1p(off / settings.tolerance), value=-1)
        problem = (logits.flatten(0, 1), self.likely.mates, self.likely.log_open, self.packing, self.backend)
        return symmetric_sinkhorn(*problem, rounds=_SINKHORN_ROUNDS, start=before.log_scale)

    def _stiffness(self, matching: Matching, off: Tensor | None, settings: SpringSettings) -> Tensor:
        """stiffness chance^sharpness / (1 + slack off)"""
        springs = _sharpened(matching.log_mate.view_as(self.others), settings.sharpness) * settings.stiffness
        return springs if off is None else springs / (1 + settings.slack * off)

    def _with_frame(self, ties: Ties, matching: Matching, settings: SpringSettings) -> Ties:
        """A side is tied to the edge that it faces by frame_stiffness chance(open)^frame_sharpness."""
        frame = _sharpened(matching.log_open.view(-1, 4, 1), settings.frame_sharpness) * settings.frame_stiffness
        return Ties(ties.pull + (frame * self.across).sum(1), ties.load + (frame * self.edge).sum(1))

    def _settled(self, stiffness: Tensor, ties: Ties, start: Tensor) -> Tensor:
        """Minimises the sum of stiffness (mate's place - own place - step)^2 over seams, with the ties."""
        push = stiffness[..., None] * self.step[:, :, None]
        load = (ties.load - push.sum((1, 2))).index_add(0, self.others.flatten(), push.flatten(0, 2))
        return self.springs.settle(stiffness.flatten(1), load, ties.pull, start)

    def _centred(self, layout: Tensor) -> Tensor:
        """The pieces of a complete puzzle have the grid's centre as their mean."""
        drift = take(self.packing.mean(layout), self.packing.set_of) - self.centre
        return torch.addcmul(layout, drift, self.centring, value=-1)


def _sharpened(log_chance: Tensor, power: Tensor) -> Tensor:
    return (log_chance.clamp(min=LEAST_LOG_CHANCE) * power).exp()
