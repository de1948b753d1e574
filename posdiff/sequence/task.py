"""What every task whose sets are rows has in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from posdiff.core.assignment import pinned_orders, with_pins
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.core.sets import Elements, ElementSet, Example, Floats, Solution
from posdiff.core.task import Pins, Record, Scores, Task
from posdiff.sequence.drawing import plot_ranks
from posdiff.sequence.metrics import order_scores
from posdiff.sequence.readers.spans import Request, Unit, listing
from posdiff.sequence.voting import Voting


class SequenceTask(Task):
    """A task whose sets are rows. A subclass need only say how to read one."""

    dims = 1
    headline = "tau"
    lower_is_better = ("distance",)
    cacheable = True
    decoder = "sort"

    @abstractmethod
    def elements(self, record: Record) -> Elements:
        """The record's elements, first to last."""

    def normalise(self, element: Any, index: int) -> Any:
        return element

    def packer(self) -> Callable[..., Iterable[Any]]:
        from posdiff.sequence.readers.files import file_packer

        return file_packer(self)

    def requests(self, path: Path, unit: Unit, encoding: str | None) -> list[Request]:
        """What `posdiff order` makes of a user's file. By default it prints each element's number."""
        from posdiff.sequence.readers.files import read_elements, read_fields

        elements = read_elements(self, path, read_fields(path))
        source, passage = listing([str(number + 1) for number in range(len(elements))], "\n")
        return [Request(str(path), source, passage, content=elements)]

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

    def with_pins(self, given: ElementSet, pins: Pins) -> list[ElementSet]:
        size, held = len(given), {}
        for element, slot in pins.items():
            if not all(isinstance(number, Integral) for number in (element, slot)):
                raise InputError(f"a pin is element -> rank, both whole numbers, not {element!r} -> {slot!r}")
            if not 0 <= element < size or not -size <= (rank := int(cast(int, slot))) < size:
                raise InputError(f"cannot pin element {element} to rank {slot}: there are {size} elements")
            held[int(element)] = (rank % size, 0)
        if len(set(held.values())) < len(held):
            raise InputError("two elements are pinned to one rank")
        return [replace(given, pins=held)]

    def holding_pins(self, given: ElementSet, solution: Solution) -> Solution:
        confidence = np.where(np.isin(np.arange(len(given)), list(given.pins)), 1, solution.confidence)
        others = tuple(pinned_orders(solution.alternatives, given))
        return replace(solution, slots=with_pins(solution.slots, given), confidence=confidence, alternatives=others)

    def voting(self) -> type[Voting]:
        return Voting

    def plot(self, given: ElementSet, solution: Solution, path: Floats, title: str) -> Image.Image:
        return plot_ranks(given, solution, path, title, self.show(given, solution))
