"""The contract of a task."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from posdiff.data.shards import Record
from posdiff.errors import InputError
from posdiff.grid import Grid
from posdiff.limits import MAX_SENTENCES, check_limit
from posdiff.metrics.order import order_scores
from posdiff.metrics.summary import Scores
from posdiff.section import Section
from posdiff.sets import Elements, ElementSet, Example, Solution


class Task(Section):
    kind: str

    dims: ClassVar[int]
    element: ClassVar[str] = ""  # matched against what an encoder reads
    headline: ClassVar[str]  # the metric that picks the best model
    cacheable: ClassVar[bool] = False  # whether a record always gives the same elements

    @abstractmethod
    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        """One training example, in true order. Shared code shuffles it."""

    def cases(self, record: Record, rng: np.random.Generator) -> Iterator[tuple[str, Example]]:
        """The record's evaluation examples, each with the row of the results that it counts in."""
        yield "all", self.sample(record, rng)

    @abstractmethod
    def score(self, solution: Solution, example: Example) -> Scores: ...

    @abstractmethod
    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        """Checks and normalises what a user passed to `solve`."""

    def cost(self, given: ElementSet) -> int:
        """What a set takes of a batch's budget."""
        return len(given)

    def identity(self, element: Any) -> bytes:
        """Equal for equal elements. Sorting by it makes a solve independent of the input's order."""
        return element.encode() if isinstance(element, str) else np.asarray(element).tobytes()

    def show(self, given: ElementSet, solution: Solution) -> Image.Image | list[str]:
        """The set as the solution arranges it, for a person."""
        return [str(given.elements[index]) for index in np.argsort(solution.slots)]


class SequenceTask(Task):
    """A task whose sets are rows. A subclass need only say how to read one."""

    dims = 1
    headline = "tau"
    cacheable = True

    @abstractmethod
    def elements(self, record: Record) -> Elements:
        """The record's elements, first to last."""

    def normalise(self, element: Any, index: int) -> Any:
        return element

    def sample(self, record: Record, rng: np.random.Generator) -> Example:
        return Example.in_order(self.accept(self.elements(record), None, False).elements)

    def score(self, solution: Solution, example: Example) -> Scores:
        return order_scores(solution.slots, example.answer.slots)

    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        if grid is not None or rotation:
            raise InputError(f"this model orders {self.kind}, which have no grid and no rotation")
        if isinstance(elements, str | bytes) or not hasattr(elements, "__len__") or len(elements) == 0:
            raise InputError("there is nothing to order: expected a list with at least one element")
        check_limit(len(elements), MAX_SENTENCES, "elements")
        return ElementSet([self.normalise(one, index) for index, one in enumerate(elements)], Grid(1, len(elements)))
