"""What diffusion and one-step regression share: positions as the target, and cells from positions."""

from abc import abstractmethod
from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core import assignment
from posdiff.core.decoder import Adjacency, Prediction
from posdiff.core.errors import InputError
from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.method import DecodingConfig, Parts, check_adjacency
from posdiff.core.section import setting
from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.core.task import Task
from posdiff.diffusion.denoiser import Setting
from posdiff.diffusion.schedule import Schedule
from posdiff.diffusion.space import Space, Spacing
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import Trainable, TrainableConfig

_POSITION_SPREAD = 0.4  # cells; turns one predicted position into a confidence
_TIE_BREAK = 0.02


class PositionalConfig(TrainableConfig, DecodingConfig):
    timesteps: int = setting(300, "T, the length of the noise schedule.", ge=1)
    spacing: Spacing = setting("centres", "Positions are the centres of cells, or run from -1 to 1.")
    loss: Literal["mse", "smooth_l1", "robust"] = setting(
        "smooth_l1", "On positions. `robust` is log(1 + 4 d²), with d in cells."
    )
    loss_weight: float = setting(1.0, "Of the positions, against the denoiser's own loss.", gt=0)
    decoder: str = setting(
        "greedy", "From positions to slots: `greedy`, `hungarian`, `refine`, or `sort`, the default for sequences."
    )

    sections = ("encoder", "denoiser")

    def for_task(self, task: Task) -> Self:
        return self if "decoder" in self.model_fields_set else self.model_copy(update={"decoder": task.decoder})


class Positional(Trainable):
    def __init__(self, config: PositionalConfig, parts: Parts) -> None:
        super().__init__()
        denoiser, dims = parts.denoiser, parts.task.dims
        if denoiser.builds_layout and (config.spacing != "centres" or getattr(config, "target", "x_0") != "x_0"):
            raise InputError(f"the {denoiser.kind} denoiser needs method.spacing=centres and method.target=x_0")
        self.settings, self.backend, self.decoder = config, parts.backend, parts.decoder
        self.schedule, self.space = Schedule(config.timesteps), Space(dims, config.spacing)
        self.encoder = parts.encoder.build(parts.backend)
        self.denoiser = denoiser.build(Setting(self.encoder.width, dims, self.schedule, parts.backend))
        check_adjacency(self.decoder, self.denoiser.has_adjacency)

    @abstractmethod
    def training_pairs(self, x_0: Tensor, batch: SetBatch) -> list[tuple[Tensor, Tensor, Tensor]]:
        """(x_t, t, target) for each pass of the denoiser over one encoding."""

    @abstractmethod
    def paths(self, context: Any, batch: SetBatch) -> Tensor:
        """[samples, steps + 1, total, dims]: positions from start to finish."""

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        context = self._condition(batch, truth.turns)
        x_0 = self.space.to_positions(batch.cells_of(truth.slots), batch.extent)
        errors = [
            self._error(torch.stack(self.denoiser(x_t, t, context)), target, batch)
            for x_t, t, target in self.training_pairs(x_0, batch)
        ]
        return self.settings.loss_weight * torch.stack(errors).mean() + self.denoiser.extra_loss(context, truth)

    def _condition(self, batch: SetBatch, turns: Tensor | None = None) -> Any:
        if not self.denoiser.has_adjacency and any(one.rotation for one in batch.sets):
            raise InputError("only a model with the seam denoiser can turn pieces")
        return self.denoiser.condition(self.encoder(batch), batch, turns)

    def _error(self, drafts: Tensor, target: Tensor, batch: SetBatch) -> Tensor:
        """Summed over the elements, and averaged over the drafts."""
        if self.settings.loss == "robust":
            in_cells = (drafts - target) * self.space.cells_per_unit(batch.extent)
            return torch.log1p(4 * in_cells.square().sum(2)).sum() / len(drafts)
        distance = F.mse_loss if self.settings.loss == "mse" else F.smooth_l1_loss
        return distance(drafts, target.expand_as(drafts), reduction="sum") / (self.space.dims * len(drafts))

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        context = self._condition(batch)
        if self.decoder.needs_adjacency and min(batch.packing.sizes) > LARGE_PUZZLE:
            # Sampling would take longer than the search, which does as well without it.
            return list(map(self.decoder.search_alone, batch.sets, self.denoiser.adjacency(context)))
        paths = self.space.to_cells(self.paths(context, batch), batch.extent).numpy(force=True)
        first_path, ends = paths[0], paths[:, -1]
        if not np.isfinite(ends).all():
            raise InputError("the model predicts positions that are not numbers; its training may have diverged")
        cuts = batch.packing.offsets[1:-1]
        adjacency = self.denoiser.adjacency(context) if self.denoiser.has_adjacency else [None] * len(batch.sets)
        per_set = zip(batch.sets, np.split(ends, cuts, 1), adjacency, np.split(first_path, cuts, 1), strict=True)
        return [self._decode(*parts, orders=orders) for parts in per_set]

    @property
    def has_adjacency(self) -> bool:
        return self.denoiser.has_adjacency

    @torch.no_grad()
    def adjacency(self, given: ElementSet) -> Adjacency:
        return self.denoiser.adjacency(self._condition(self.pack([given])))[0]

    def _decode(
        self, given: ElementSet, ends: Floats, adjacency: Adjacency | None, path: Floats, orders: int
    ) -> Solution:
        """One sample of `ends` [samples, elements, 2] decides alone. Several vote, for Hungarian assignment.

        With adjacency, which gives the confidence, one sample is spared an N x N matrix.
        """
        votes = [self.decoder.assign(Prediction(given, positions)) for positions in ends]
        slots, ranked, scores = votes[0], [], None
        if len(votes) > 1 or adjacency is None:
            distances = assignment.squared_distances(ends.mean(0), given.grid)
            if len(votes) > 1:
                chances = assignment.vote_shares(votes, given.grid.cells)
                scores = chances - _TIE_BREAK * distances
                slots = assignment.hungarian(scores)
            else:
                chances, scores = torch.tensor(-distances / (2 * _POSITION_SPREAD**2)).softmax(1).numpy(), -distances
            confidence = chances[np.arange(len(given)), slots].clip(max=1)
            ranked = assignment.pinned_orders(assignment.led_by(slots, scores, orders), given)
        slots, turns = assignment.with_pins(slots, given), np.zeros_like(slots)
        if adjacency is not None:
            turns, confidence = adjacency.turns, adjacency.mean_chance(slots, adjacency.turns)
        solution = Solution(slots, turns, confidence, tuple(ranked), path, scores=scores if orders else None)
        return self.decoder.improve(solution, Prediction(given, ends[0], adjacency=adjacency))
