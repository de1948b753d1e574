"""Models that point at the next element, given those placed so far: their loss, and their beam search."""

from abc import abstractmethod
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.section import setting
from posdiff.core.sets import Ranked, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.config import SequenceMethodConfig

Context = tuple[Tensor, ...]  # each [sets, ...], padded
_NEVER = -1e9  # finite, so that a step with nothing left to point at has a gradient


class PointerConfig(SequenceMethodConfig):
    beam: int = setting(16, "Orders kept while decoding.", ge=1)

    solving: ClassVar[tuple[str, ...]] = ("beam",)


class Pointer(Trainable):
    def __init__(self, config: PointerConfig) -> None:
        super().__init__()
        self.beam = config.beam

    @abstractmethod
    def condition(self, batch: SetBatch) -> Context: ...

    @abstractmethod
    def scores(self, context: Context, placed: Tensor, free: Tensor) -> Tensor:
        """Logits shaped like `free`, which says [sets, beams, steps, elements] what may be pointed at.

        `placed` is [sets, beams, count]. Step k follows the first k of those, and `free` has only the last steps.
        """

    def extra_loss(self, context: Context, batch: SetBatch, truth: Truth) -> Tensor | float:
        return 0.0

    def _log_chances(self, context: Context, placed: Tensor, free: Tensor) -> Tensor:
        return self.scores(context, placed, free).float().masked_fill(~free, _NEVER).log_softmax(-1)

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        packing, context = batch.packing, self.condition(batch)
        slots, steps = packing.pad(truth.slots, -1), torch.arange(max(packing.sizes), device=batch.device)
        order = slots.where(slots >= 0, len(steps)).argsort(1)
        free = slots[:, None] >= steps[:, None]
        log_chances = self._log_chances(context, order[:, None, :-1], free[:, None])[:, 0]
        losses = -packing.unpad(log_chances.gather(2, order[..., None])[..., 0])
        weights = packing.size_of / (packing.size_of - 1).clamp(min=1)  # the last step has no choice
        return (losses * weights).sum() + self.extra_loss(context, batch, truth)

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        return [self._search(self.condition(self.pack([one])), len(one), orders) for one in batch.sets]

    def _search(self, context: Context, size: int, orders: int) -> Solution:
        placed = torch.zeros(1, 0, dtype=torch.long, device=self.device)
        history = placed.float()  # the log chance of each choice
        for step in range(size):
            free = F.one_hot(placed, size).sum(1) == 0
            log_chances = self._log_chances(context, placed[None], free[None, :, None])[0, :, 0]
            totals = history.sum(1, keepdim=True) + log_chances
            best = totals.flatten().topk(min(self.beam, len(placed) * (size - step))).indices
            beams, chosen = best // size, best % size
            placed = torch.cat([placed[beams], chosen[:, None]], 1)
            history = torch.cat([history[beams], log_chances[beams, chosen, None]], 1)
        slots, history = placed.argsort(1).numpy(force=True), history.cpu()
        ranked = [Ranked(order, score) for order, score in zip(slots, history.sum(1).tolist(), strict=True)]
        return Solution.upright(slots[0], history[0].exp().numpy()[slots[0]], ranked[:orders])


def picked(values: Tensor, placed: Tensor) -> Tensor:
    """[sets, beams, count, ...] from [sets, elements, ...]."""
    return values[torch.arange(len(values), device=values.device)[:, None, None], placed]
