"""The contract of a decoder, which turns what a method predicts into slots; and those that suit any task."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from posdiff.core import assignment
from posdiff.core.sets import ElementSet, Floats, Ints, Solution


class Adjacency(Protocol):
    """What a model says of which of one set's elements lie side by side."""

    @property
    def turns(self) -> Ints: ...

    def mean_chance(self, slots: Ints, turns: Ints) -> Floats:
        """For each element, the mean chance of the neighbours that it has in this arrangement."""


@dataclass(frozen=True)
class Prediction:
    """For one set, on the host. A method gives positions, scores or both."""

    given: ElementSet
    positions: Floats | None = None  # [elements, 2]: row and column, in cells
    scores: Floats | None = None  # [elements, slots]: log chances. Further rows stand for missing elements.
    adjacency: Adjacency | None = None

    def as_scores(self) -> Floats:
        if self.scores is not None:
            return self.scores
        return -assignment.squared_distances(self.as_positions(), self.given.grid)

    def as_positions(self) -> Floats:
        if self.positions is not None:
            return self.positions
        cells = np.stack(np.divmod(np.arange(self.given.grid.cells), self.given.grid.cols), 1)
        return np.exp(self.as_scores()[: len(self.given)]) @ cells


@dataclass(frozen=True)
class Decoder:
    kind: ClassVar[str]
    needs_adjacency: ClassVar[bool] = False
    needs_a_row: ClassVar[bool] = False

    patience: int  # these are the method's settings, for a decoder that searches
    islands: int

    @abstractmethod
    def assign(self, prediction: Prediction) -> Ints:
        """A slot for each element. The method then holds the pins, and adds its confidence."""

    def improve(self, solution: Solution, prediction: Prediction) -> Solution:
        return solution

    def search_alone(self, given: ElementSet, adjacency: Adjacency | None) -> Solution:
        """With no positions or scores to start from."""
        prediction = Prediction(given, adjacency=adjacency)
        return self.improve(Solution.upright(assignment.with_pins(self.assign(prediction), given)), prediction)


class Greedy(Decoder):
    kind = "greedy"

    def assign(self, prediction: Prediction) -> Ints:
        return assignment.greedy(prediction.as_positions(), [prediction.given])[0]


class Sort(Decoder):
    """The authors' rule for one row: each element's rank by its column."""

    kind = "sort"
    needs_a_row = True

    def assign(self, prediction: Prediction) -> Ints:
        return prediction.as_positions()[:, 1].argsort(kind="stable").argsort()


class Hungarian(Decoder):
    kind = "hungarian"

    def assign(self, prediction: Prediction) -> Ints:
        return assignment.hungarian(prediction.as_scores())[: len(prediction.given)]
