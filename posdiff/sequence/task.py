"""What every task whose sets are rows has in common."""

from abc import abstractmethod
from typing import Any

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.core.sets import Elements, ElementSet, Example, Floats, Solution
from posdiff.core.task import Record, Scores, Task
from posdiff.sequence.drawing import plot_ranks
from posdiff.sequence.metrics import order_scores
from posdiff.sequence.voting import Voting


class SequenceTask(Task):
    """A task whose sets are rows. A subclass need only say how to read one."""

    dims = 1
    headline = "tau"
    cacheable = True
    decoder = "sort"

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

    def voting(self) -> type[Voting]:
        return Voting

    def plot(self, given: ElementSet, solution: Solution, cells: Floats, title: str) -> Image.Image:
        return plot_ranks(given, solution, cells, title, self.show(given, solution))
