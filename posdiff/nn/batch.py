"""The one batch type of every network."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from posdiff.core.sets import Batch, ElementSet, Example, Solution
from posdiff.nn.ragged import Packing


class SetBatch(Batch):
    """Sets packed end to end. Their answers travel separately, as a Truth."""

    def __init__(self, sets: Sequence[ElementSet], device: torch.device | str = "cpu") -> None:
        super().__init__(sets)
        self.packing = Packing(map(len, sets), device)
        self.device = self.packing.device

    @cached_property
    def extent(self) -> Tensor:
        """[total, 2]: the rows and columns of each element's grid."""
        return self.packing.spread([one.grid for one in self.sets], torch.float32)

    def cells_of(self, slots: Tensor) -> Tensor:
        """[total, 2]: slots as (row, column)."""
        cols = self.extent[:, 1].long()
        return torch.stack([slots // cols, slots % cols], 1).float()

    def features(self, key: str, compute: Callable[[Sequence[Any]], Sequence[Any]]) -> list[Tensor]:
        """Per element, frozen features from the cache, or else computed one set at a time."""
        found = (one.cached[key] if key in one.cached else compute(list(one.elements)) for one in self.sets)
        return [torch.as_tensor(feature) for features in found for feature in features]


class Truth(NamedTuple):
    slots: Tensor
    turns: Tensor

    @classmethod
    def of(cls, answers: Sequence[Solution], packing: Packing) -> "Truth":
        slots, turns = np.concatenate([(answer.slots, answer.turns) for answer in answers], axis=1)
        return cls(packing.tensor(slots), packing.tensor(turns))


def collate(examples: Sequence[Example], device: torch.device | str = "cpu") -> tuple[SetBatch, Truth]:
    """Sorts by size, so that sets of one size are handled together."""
    ordered = sorted(examples, key=lambda example: (len(example.given), example.given.grid))
    batch = SetBatch([example.given for example in ordered], device)
    return batch, Truth.of([example.answer for example in ordered], batch.packing)
