"""The contract of an encoder."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from posdiff import ops
from posdiff.features import Features
from posdiff.section import Section
from posdiff.sets import SetBatch


class Frozen(NamedTuple):
    """Features that training never changes. `key` must change whenever `compute` would."""

    key: str
    compute: Callable[[Sequence[Any]], Sequence[Tensor]]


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


class EncoderConfig(Section):
    kind: str
    reads: ClassVar[tuple[str, ...]] = ()  # the kinds of element it understands; empty for any

    @abstractmethod
    def build(self, backend: ops.Backend) -> Encoder: ...

    def pinned(self) -> Self:
        """This config, with names of pretrained models tied to the revisions that they mean now."""
        return self
