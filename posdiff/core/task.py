"""The contract of a task."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from posdiff.core.decoder import Adjacency
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.lattice import Lattice
from posdiff.core.section import Section
from posdiff.core.sets import ElementSet, Example, Floats, HeapPart, Pictures, Solution

Record = dict[str, Any]  # a WebDataset sample: "__key__", and the bytes of each field
Pins = Mapping[int, int | tuple[int, int]]


class Score(NamedTuple):
    """One set's part in a weighted mean."""

    value: float
    weight: float = 1.0
    yes_or_no: bool = False  # whether the metric can only be 0 or 1


Scores = dict[str, Score]


class Task(Section):
    kind: str

    dims: ClassVar[int]  # of a position
    element: ClassVar[str] = ""  # matched against what an encoder reads
    headline: ClassVar[str]  # the metric that picks the best model
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    cacheable: ClassVar[bool] = False  # whether a record always gives the same elements
    decoder: ClassVar[str] = "greedy"  # from positions to slots, where a config names none

    @abstractmethod
    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        """One training example, in true order. Shared code shuffles it."""

    def cases(self, record: Record, rng: np.random.Generator) -> Iterator[tuple[str, Example]]:
        """The record's evaluation examples, each with the row of the results that it counts in."""
        yield "all", self.sample(record, rng)

    def with_cases(self, cases: Sequence[str]) -> Self:
        """The task whose `cases` have these names."""
        return self

    @abstractmethod
    def score(self, solution: Solution, example: Example) -> Scores: ...

    def in_place(self, solution: Solution, example: Example) -> NDArray[np.bool_]:
        """For each element, whether it is where it or an identical one belongs. Confidence is the chance of this."""
        identities = list(map(self.identity, example.given.elements))
        wanted = dict(zip(example.answer.slots.tolist(), identities, strict=True))
        return np.array([wanted.get(slot) == one for slot, one in zip(solution.slots, identities, strict=True)])

    @abstractmethod
    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        """Checks and normalises what a user passed to `solve`."""

    @abstractmethod
    def packer(self) -> Callable[..., Iterable[Any]]:
        """What reads a user's files for `posdiff pack`. Its parameters are that command's, as Typer reads them."""

    def suited_to(self, elements: Any) -> "Task":
        return self

    def possible_sets(self, elements: Any, grid: Grid | None, rotation: bool) -> list[ElementSet]:
        """Several if the input can be read in several ways. The one with the surest solution is kept."""
        return [self.accept(elements, grid, rotation)]

    def heap(self, elements: Any, rotation: bool) -> ElementSet | None:
        """The elements on a grid with room to spare, for `sort_out`. None if their grid is always known."""
        return None

    def sort_out(self, adjacency: Adjacency, pictures: Pictures) -> list[HeapPart]:
        """The sets that were mixed into a heap, largest first."""
        raise NotImplementedError

    def with_pins(self, given: ElementSet, pins: Pins) -> list[ElementSet]:
        """Several if the pins can be held in several ways."""
        raise InputError(f"the elements of the task '{self.kind}' cannot be pinned")

    def holding_pins(self, given: ElementSet, solution: Solution) -> Solution:
        """For methods that know nothing of pins."""
        return solution

    def doubting_pins(self, given: ElementSet, pinned: Solution, solve: Callable[[ElementSet], Solution]) -> Solution:
        """The solution, less sure if the elements contradict its pins."""
        return pinned

    def stood_upright(self, given: ElementSet, solution: Solution, has_free_grid: bool) -> Solution:
        """For a solution that fits as well when the whole is turned."""
        return solution

    def voting(self) -> Callable[[Sequence[Any]], Any]:
        """What joins several methods into one."""
        raise InputError(f"voting needs models of a task with sequences, not of '{self.kind}'")

    def lattice(self, grid: Grid) -> Lattice:
        """All that slot diffusion knows of the slots."""
        return Lattice.regular(grid[-self.dims :])

    def cost(self, given: ElementSet) -> int:
        """What a set takes of a batch's budget."""
        return len(given)

    def identity(self, element: Any) -> bytes:
        """Equal for equal elements. Sorting by it makes a solve independent of the input's order."""
        return element.encode() if isinstance(element, str) else np.asarray(element).tobytes()

    def show(self, given: ElementSet, solution: Solution) -> Image.Image | list[str]:
        """The set as the solution arranges it, for a person."""
        return [str(given.elements[index]) for index in np.argsort(solution.slots)]

    @abstractmethod
    def plot(self, given: ElementSet, solution: Solution, path: Floats, title: str) -> Image.Image:
        """The elements as dots at the last of these [steps, elements, 2] positions, with their paths there."""

    def animate(self, given: ElementSet, solution: Solution, path: Floats, titles: list[str]) -> list[Image.Image]:
        return [self.plot(given, solution, path[: step + 1], title) for step, title in enumerate(titles)]
