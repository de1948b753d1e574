"""The contract of a method, and of the config sections that it builds its parts from."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from posdiff.core.backend import Backend
from posdiff.core.decoder import Adjacency, Decoder
from posdiff.core.errors import InputError
from posdiff.core.section import Section, setting
from posdiff.core.sets import Batch, ElementSet, Ints, Solution
from posdiff.core.task import Task


class Frozen(NamedTuple):
    """Features that training never changes. `key` must change whenever `compute` would."""

    key: str
    compute: Callable[[Sequence[Any]], Sequence[Any]]


class Method:
    """All that the evaluator knows."""

    has_direction = True  # or cannot tell a sequence from its reverse

    @property
    def device(self) -> Any:
        return "cpu"

    def pack(self, sets: Sequence[ElementSet]) -> Batch:
        return Batch(sets)

    @abstractmethod
    def solve(self, batch: Any, orders: int = 0) -> list[Solution]:
        """For what `pack` returned: a solution per set, with up to `orders` ranked alternatives if it has any."""

    def log_odds(self, given: ElementSet, solution: Solution, rival: Ints) -> float | None:
        """By how much another order scores above the solution. None if the method cannot score it."""
        theirs, ours = solution.score_of(rival), solution.score_of(solution.slots)
        return None if theirs is None or ours is None else theirs - ours

    def frozen(self) -> list[Frozen]:
        return []

    @property
    def has_adjacency(self) -> bool:
        """Whether it scores which elements lie side by side."""
        return False

    def adjacency(self, given: ElementSet) -> Adjacency:
        raise NotImplementedError


class EncoderConfig(Section):
    kind: str
    reads: ClassVar[tuple[str, ...]] = ()  # the kinds of element it understands; empty for any

    @abstractmethod
    def build(self, backend: Backend) -> Any:
        """An `Encoder`."""

    def for_width(self, width: int) -> Self:
        """This config, with the defaults that depend on the width of the network that it feeds."""
        return self

    def with_revisions(self) -> Self:
        """This config, with names of pretrained models tied to the revisions that they mean now."""
        return self


class DenoiserConfig(Section):
    kind: str
    builds_layout: ClassVar[bool] = False  # then it can only predict x_0, on cell centres

    @abstractmethod
    def build(self, setting: Any) -> Any:
        """A `Denoiser`, for a `Setting`."""


class Parts(NamedTuple):
    """What a method may build itself from. Of `encoder` and `denoiser`, it gets those in its `sections`."""

    task: Task
    encoder: Any
    denoiser: Any
    backend: Backend
    decoder: Any = None  # for a method whose config is a `DecodingConfig`


class MethodConfig(Section):
    kind: str
    sections: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ()  # as an encoder's, for a method that reads the elements itself
    solving: ClassVar[tuple[str, ...]] = ()  # the settings that training never looks at
    trainable: ClassVar[bool] = False

    def for_task(self, task: Task) -> Self:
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


class DecodingConfig(MethodConfig):
    """Of a method that leaves it to a `Decoder` to choose the slots."""

    decoder: str = setting("hungarian", "From predictions to slots: `hungarian`, `greedy`, `sort` or `refine`.")
    patience: int = setting(500, "Fruitless attempts after which `refine` stops.", ge=1)
    islands: int = setting(3, "Searches that `refine` runs side by side, and then joins.", ge=1)

    solving: ClassVar[tuple[str, ...]] = ("decoder", "patience", "islands")


def check_adjacency(decoder: Decoder, has_adjacency: bool) -> None:
    if decoder.needs_adjacency and not has_adjacency:
        raise InputError(
            f"method.decoder={decoder.kind} searches on seams: it needs the seam denoiser, or slot diffusion with the "
            "`piece` or `border` encoder"
        )
