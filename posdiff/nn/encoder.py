"""The contract of an encoder."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.method import Frozen
from posdiff.core.sets import Ints
from posdiff.nn.batch import SetBatch


class Features(NamedTuple):
    vectors: Tensor  # [total, width]


class DeviceMarker(nn.Module):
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
    draft_width: int = 0  # of what `read_draft` returns; 0 if it reads none
    calls_vary: ClassVar[bool] = False  # whether how often it calls its layers depends on the batch

    @abstractmethod
    def forward(self, batch: SetBatch) -> Any:
        """`Features`; or a flat named tuple with `vectors` and more, for parts that are made for this encoder."""

    def read_draft(self, batch: SetBatch, ranks: Sequence[Ints]) -> Tensor:
        """[total, draft_width]: each element as it reads when its set is in this order."""
        raise NotImplementedError

    def pair_term(self, backend: Backend) -> Any:
        """Slot diffusion's `PairTerm`, if this encoder has scores of its own for pairs."""
        return None

    def load_pretrained(self) -> None:
        """Called once before training starts; a model file already holds these weights."""

    def frozen(self) -> list[Frozen]:
        """What is worth computing once and caching."""
        return []
