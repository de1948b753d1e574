"""What PO-LA and Ganzzle share: each matches the pieces of a whole, upright puzzle to its cells."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from posdiff.core.assignment import hungarian, with_pins
from posdiff.core.errors import InputError
from posdiff.core.sets import Solution
from posdiff.nn.backbones import resized
from posdiff.nn.batch import SetBatch
from posdiff.nn.trainable import Trainable


def log_sinkhorn(logits: Tensor, rounds: int) -> Tensor:
    """[..., pieces, cells]: a softmax over cells, then columns and rows normalised in turn."""
    logits = logits.float().log_softmax(-1)
    for _ in range(rounds):
        logits = logits.log_softmax(-2).log_softmax(-1)
    return logits


def check_whole(batch: SetBatch) -> None:
    if any(one.rotation or len(one) < one.grid.cells for one in batch.sets):
        raise InputError("this model needs every piece of a puzzle, and cannot turn any")


def tiles(batch: SetBatch, size: int) -> Tensor:
    """[total, 3, size, size], from -1 to 1."""
    return resized([one.elements for one in batch.sets], size, batch.device) / 127.5 - 1


class Matcher(Trainable):
    @abstractmethod
    def chances(self, batch: SetBatch) -> list[Tensor]:
        """[pieces, cells] for each set."""

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        solutions = []
        for given, on_device in zip(batch.sets, self.chances(batch), strict=True):
            chances = on_device.numpy(force=True)
            if not np.isfinite(chances).all():
                raise InputError("the model's scores are not numbers; its training may have diverged")
            slots = with_pins(hungarian(chances), given)
            solutions.append(Solution.upright(slots, chances[np.arange(len(slots)), slots].clip(max=1)))
        return solutions
