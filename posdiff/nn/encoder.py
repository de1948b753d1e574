"""The contract of an encoder."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from posdiff.core.method import Frozen
from posdiff.nn.batch import SetBatch


class Features(NamedTuple):
    """Flat, since ZeRO 3 sees only the top level of what a module returns."""

    vectors: Tensor  # [total, width]; with side codes, a quarter of the width for each side
    query: Tensor | None = None  # these four are what the seam denoiser needs of each side
    key: Tensor | None = None
    gain: Tensor | None = None
    bias: Tensor | None = None


class Whereabouts(nn.Module):
    """Moves with the model that holds it, and so tells frozen networks, which are never saved, where to run."""

    marker: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("marker", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.marker.device


class Encoder(nn.Module):
    """Its output for an element must not depend on the order of the set, nor on other sets."""

    width: int
    calls_vary: ClassVar[bool] = False  # whether how often it calls its layers depends on the batch

    @abstractmethod
    def forward(self, batch: SetBatch) -> Features: ...

    def load_pretrained(self) -> None:
        """Called once before training starts; a model file already holds these weights."""

    def frozen(self) -> list[Frozen]:
        """What is worth computing once and caching."""
        return []
