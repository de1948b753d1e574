"""The contracts of a method."""

from abc import abstractmethod
from typing import Protocol

from torch import Tensor, nn

from posdiff import ops
from posdiff.denoiser.base import DenoiserConfig
from posdiff.encoders.base import Encoder, Frozen
from posdiff.section import Section
from posdiff.sets import SetBatch, Solution, Truth


class Method(Protocol):
    """All that the evaluator knows."""

    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        """One solution per set, each with up to `orders` ranked alternatives if the method has them."""

    def frozen(self) -> list[Frozen]: ...


class Trainable(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    @abstractmethod
    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        """The loss, summed over the elements. The loop divides it by their count on all ranks."""

    @abstractmethod
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]: ...

    def frozen(self) -> list[Frozen]:
        return self.encoder.frozen()


class MethodConfig(Section):
    kind: str

    @abstractmethod
    def build(
        self, encoder: Encoder, denoiser: DenoiserConfig | None, dims: int, backend: ops.Backend
    ) -> Trainable: ...
