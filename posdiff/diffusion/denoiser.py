"""The contract of a denoiser."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.decoder import Adjacency
from posdiff.diffusion.schedule import Schedule
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Features
from posdiff.nn.ragged import Packing


class Setting(NamedTuple):
    """What a denoiser must know of the parts round it."""

    width: int
    dims: int
    schedule: Schedule
    backend: Backend


class Denoiser(nn.Module):
    """`condition` does the work that no timestep changes, once per batch; `forward` does the rest."""

    repeatable: ClassVar[bool] = False  # whether it has `repeated`
    has_adjacency: ClassVar[bool] = False  # whether it has `adjacency`, and so can turn pieces

    @abstractmethod
    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> Any:
        """`turns` are the true ones, given in training so that positions have a defined target."""

    @abstractmethod
    def forward(self, x_t: Tensor, t: Tensor, context: Any) -> list[Tensor]:
        """Ever better drafts of the prediction, each [total, dims]. All are trained; the last is used.

        Args:
            x_t: [total, dims]: noisy positions, which run from -1 to 1 when clean.
            t: [sets]: timesteps.
        """

    def capturable(self, context: Any) -> bool:
        """Whether `forward` may be recorded as a CUDA graph: it must never read a tensor on the host."""
        return False

    def repeated(self, context: Any, packing: Packing) -> Any:
        """The context for `packing`, which is the batch's several times over. Samples then share their launches."""
        raise NotImplementedError

    def extra_loss(self, context: Any, truth: Truth) -> Tensor | float:
        """A loss on what `condition` computed, summed over the elements."""
        return 0.0

    def adjacency(self, context: Any) -> Sequence[Adjacency]:
        raise NotImplementedError
