"""The contract of a method, and of the config sections that it builds its parts from."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.section import Section
from posdiff.core.sets import Batch, ElementSet, Pictures, Share, Solution

if TYPE_CHECKING:
    from posdiff.core.task import Task
    from posdiff.diffusion.denoiser import Denoiser, Setting
    from posdiff.nn.encoder import Encoder


class Frozen(NamedTuple):
    """Features that training never changes. `key` must change whenever `compute` would."""

    key: str
    compute: Callable[[Sequence[Any]], Sequence[Any]]


class Method:
    """All that the evaluator knows."""

    @property
    def device(self) -> Any:
        return "cpu"

    def pack(self, sets: Sequence[ElementSet]) -> Batch:
        return Batch(sets)

    @abstractmethod
    def solve(self, batch: Any, orders: int = 0) -> list[Solution]:
        """For what `pack` returned: a solution per set, with up to `orders` ranked alternatives if it has any."""

    def frozen(self) -> list[Frozen]:
        return []

    def sort_out(self, heap: ElementSet, pictures: Pictures) -> list[Share] | None:
        """Largest first. None if the method cannot tell what belongs together."""
        return None


class EncoderConfig(Section):
    kind: str
    reads: ClassVar[tuple[str, ...]] = ()  # the kinds of element it understands; empty for any

    @abstractmethod
    def build(self, backend: Backend) -> "Encoder": ...

    def pinned(self) -> Self:
        """This config, with names of pretrained models tied to the revisions that they mean now."""
        return self


class DenoiserConfig(Section):
    kind: str
    builds_layout: ClassVar[bool] = False  # then it can only predict x_0, on cell centres
    finishes: ClassVar[bool] = False  # whether its `finish` turns pieces, refines, and gives the confidence

    @abstractmethod
    def build(self, setting: "Setting") -> "Denoiser": ...


class Parts(NamedTuple):
    """What a method may build itself from. Of `encoder` and `denoiser`, it gets those in its `sections`."""

    task: "Task"
    encoder: Any
    denoiser: Any
    backend: Backend


class MethodConfig(Section):
    kind: str
    sections: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ()  # as an encoder's, for a method that reads the elements itself
    solving: ClassVar[tuple[str, ...]] = ()  # the settings that training never looks at
    trainable: ClassVar[bool] = False

    def for_task(self, task: "Task") -> Self:
        """This config, with the defaults that depend on the task."""
        return self

    @abstractmethod
    def build(self, parts: Parts) -> Method: ...

    def restore(self, parts: Parts, weights: Mapping[str, Any], device: Any) -> Method:
        """Ready to solve. A device of None means the best that there is."""
        return self.build(parts)

    def reranking(self, proposer: Method) -> Method:
        """A method that chooses among the other's best orders."""
        raise InputError(f"the method '{self.kind}' cannot re-rank; rerank.kind=likelihood can")
