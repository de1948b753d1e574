"""What diffusion and one-step regression share: positions as the target, and cells from positions."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core import assignment
from posdiff.core.errors import InputError
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import ElementSet, Floats, Ints, Pictures, Share, Solution
from posdiff.core.task import Task
from posdiff.diffusion.denoiser import Setting
from posdiff.diffusion.schedule import Schedule
from posdiff.diffusion.space import Space, Spacing
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import Trainable, TrainableConfig

_POSITION_SPREAD = 0.4  # cells; turns one predicted position into a confidence
_TIE_BREAK = 0.02


class PositionalConfig(TrainableConfig):
    timesteps: int = setting(300, "T, the length of the noise schedule.", ge=1)
    spacing: Spacing = setting("centres", "Positions are the centres of cells, or run from -1 to 1.")
    loss: Literal["mse", "smooth_l1", "robust"] = setting(
        "smooth_l1", "On positions. `robust` is log(1 + 4 d²), with d in cells."
    )
    loss_weight: float = setting(1.0, "Of the positions, against the denoiser's own loss.", gt=0)
    decoder: Literal["greedy", "sort", "hungarian", "refine"] = setting(
        "greedy", "From positions to slots; `sort` by default for sequences. `refine` searches on seams."
    )
    patience: int = setting(500, "Fruitless attempts after which `refine` stops.", ge=1)

    sections = ("encoder", "denoiser")
    solving: ClassVar[tuple[str, ...]] = ("decoder", "patience")

    def for_task(self, task: Task) -> Self:
        return self if "decoder" in self.model_fields_set else self.model_copy(update={"decoder": task.decoder})


class Positional(Trainable):
    def __init__(self, config: PositionalConfig, parts: Parts) -> None:
        super().__init__()
        denoiser, dims = parts.denoiser, parts.task.dims
        if denoiser.builds_layout and (config.spacing != "centres" or getattr(config, "target", "x_0") != "x_0"):
            raise InputError(f"the {denoiser.kind} denoiser needs method.spacing=centres and method.target=x_0")
        if config.decoder == "refine" and not denoiser.finishes:
            raise InputError("method.decoder=refine needs the seam denoiser")
        if config.decoder == "sort" and dims > 1:
            raise InputError("method.decoder=sort orders sequences, not grids")
        self.settings, self.backend, self.finishes = config, parts.backend, denoiser.finishes
        self.schedule, self.space = Schedule(config.timesteps), Space(dims, config.spacing)
        self.encoder = parts.encoder.build(parts.backend)
        self.denoiser = denoiser.build(Setting(self.encoder.width, dims, self.schedule, parts.backend))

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
        if not self.finishes and any(one.rotation for one in batch.sets):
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
        paths = self.space.to_cells(self.paths(context, batch), batch.extent).numpy(force=True)
        first_path, ends = paths[0], paths[:, -1]
        if not np.isfinite(ends).all():
            raise InputError("the model predicts positions that are not numbers; its training may have diverged")
        cuts = batch.packing.offsets[1:-1]
        votes = zip(*(self._assign(cells, batch) for cells in ends), strict=True)
        per_set = zip(batch.sets, votes, np.split(ends, cuts, 1), np.split(first_path, cuts, 1), strict=True)
        solutions = [_decide(*parts, orders=orders, provisional=self.finishes) for parts in per_set]
        return self.denoiser.finish(solutions, context, self.settings.patience * (self.settings.decoder == "refine"))

    @torch.no_grad()
    def sort_out(self, heap: ElementSet, pictures: Pictures) -> list[Share] | None:
        return self.denoiser.sort_out(self._condition(self.pack([heap])), pictures) if self.finishes else None

    def _assign(self, cells: Floats, batch: SetBatch) -> list[Ints]:
        if self.settings.decoder in ("greedy", "refine"):
            return assignment.greedy(cells, batch.sets)
        parts = zip(np.split(cells, batch.packing.offsets[1:-1]), batch.sets, strict=True)
        if self.settings.decoder == "sort":
            return [assignment.by_sorting(own) for own, _ in parts]
        return [assignment.hungarian(-assignment.squared_distances(own, one.grid)) for own, one in parts]


def _decide(
    given: ElementSet, votes: tuple[Ints, ...], ends: Floats, path: Floats, orders: int, provisional: bool
) -> Solution:
    """One sample decides alone. Several are decoded by Hungarian assignment on their marginals.

    A `provisional` solution gets its confidence later, so it is spared an N x N matrix.
    """
    slots, confidence, ranked = votes[0], np.ones(len(given)), []
    if len(votes) > 1 or not provisional:
        distances = assignment.squared_distances(ends.mean(0), given.grid)
        if len(votes) > 1:
            chances = assignment.vote_shares(votes, given.grid.cells)
            scores = chances - _TIE_BREAK * distances
            slots = assignment.hungarian(scores)
        else:
            chances, scores = torch.tensor(-distances / (2 * _POSITION_SPREAD**2)).softmax(1).numpy(), -distances
        confidence = chances[np.arange(len(given)), slots].clip(max=1)
        if orders:
            others = [one for one in assignment.best_assignments(scores, orders) if (one.slots != slots).any()]
            ranked = [assignment.Ranked(slots, float(scores[np.arange(len(slots)), slots].sum())), *others][:orders]
    slots, ranked = assignment.with_pins(slots, given), assignment.pinned_orders(ranked, given)
    return Solution(slots, np.zeros_like(slots), confidence, tuple(ranked), path)
