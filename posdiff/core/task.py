"""The contract of a task."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.method import Method
from posdiff.core.section import Section
from posdiff.core.sets import ElementSet, Example, Floats, Solution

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

    @abstractmethod
    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        """Checks and normalises what a user passed to `solve`."""

    def suited_to(self, elements: Any) -> "Task":
        return self

    def possible_sets(self, elements: Any, grid: Grid | None, rotation: bool) -> list[ElementSet]:
        """Several if the input can be read in several ways. The one with the surest solution is kept."""
        return [self.accept(elements, grid, rotation)]

    def heap(self, elements: Any, rotation: bool) -> ElementSet | None:
        """The elements on a grid with room to spare, for `Method.sort_out`. None if their grid is always known."""
        return None

    def pinned(self, given: ElementSet, pins: Pins) -> list[ElementSet]:
        """Several if the pins can be held in several ways."""
        raise InputError(f"the elements of the task '{self.kind}' cannot be pinned")

    def holding_pins(self, given: ElementSet, solution: Solution) -> Solution:
        """For methods that know nothing of pins."""
        return solution

    def voting(self) -> Callable[[Sequence[Method]], Method]:
        """What joins several methods into one."""
        raise InputError(f"voting needs models of a task with sequences, not of '{self.kind}'")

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
