"""Sets on their way through the system: in order, shuffled, batched and solved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posdiff.core.grid import Grid

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Elements = Sequence[Any] | NDArray[Any]
Pictures = int | Literal["auto"]  # how many sets were mixed into one heap

ANY_TURN = -1  # of a pin


@dataclass(frozen=True)
class ElementSet:
    """All that a solver may know of one set."""

    elements: Elements
    grid: Grid
    rotation: bool = False
    pins: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # element -> slot, turns
    cached: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # frozen features, per element
    seed: int = 0  # of whatever a method draws at random

    def __len__(self) -> int:
        return len(self.elements)

    @property
    def possible_turns(self) -> range:
        """Oblong pieces can only have been turned upside down."""
        if not self.rotation:
            return range(1)
        height, width = self.elements[0].shape[:2]
        return range(0, 4, 1 if height == width else 2)

    def reordered(self, order: Ints) -> "ElementSet":
        def pick(items: Elements) -> Any:
            return items[order] if isinstance(items, np.ndarray) else [items[index] for index in order]

        new_index = np.argsort(order)
        return replace(
            self,
            elements=pick(self.elements),
            pins={int(new_index[element]): pin for element, pin in self.pins.items()},
            cached={key: pick(features) for key, features in self.cached.items()},
        )


class HeapPart(NamedTuple):
    """The elements of a heap that belong together, and the grids that they may fill. None means any likely one."""

    members: Ints
    grids: list[Grid | None]


class Ranked(NamedTuple):
    """One order, and a score that is comparable only with the same solve's others."""

    slots: Ints
    score: float


class ConfidenceFeatures(NamedTuple):
    """What `calibration` makes a confidence from."""

    kind: str
    factors: Sequence[Floats]  # each [elements, features]
    prior: Sequence[Sequence[float]]  # rough weights for them
    ceiling: float = 1.0  # for a risk that is too rare to be fitted on a few hundred sets


@dataclass(frozen=True)
class Solution:
    """Where each element goes. Every array follows the order in which the elements were given."""

    slots: Ints  # row * cols + col, or the rank in a text
    turns: Ints  # np.rot90(piece, turns) fits its slot
    confidence: Floats  # 0 to 1
    alternatives: tuple[Ranked, ...] = ()  # the best orders, this one first
    path: Floats | None = None  # [steps, elements, 2]: (row, column) along the reverse process
    grids: list[Grid] = field(default_factory=list)  # as given, or as found
    picture: Ints = field(default=None)  # type: ignore[arg-type]  # an index into `grids`; 0 by default
    scores: Floats | None = None  # [elements, slots], if an order's score is the sum of its elements'
    features: ConfidenceFeatures | None = None

    def __post_init__(self) -> None:
        if self.picture is None:
            object.__setattr__(self, "picture", np.zeros(len(self.slots), np.int64))

    @classmethod
    def upright(cls, slots: Ints, confidence: Floats | None = None, alternatives: Sequence[Ranked] = ()) -> "Solution":
        sure = np.ones(len(slots)) if confidence is None else confidence
        return cls(slots, np.zeros_like(slots), sure, tuple(alternatives))

    def score_of(self, slots: Ints) -> float | None:
        """On the scale of `alternatives`, if it is known."""
        if self.scores is not None:
            return float(self.scores[np.arange(len(slots)), slots].sum())
        return next((one.score for one in self.alternatives if (one.slots == slots).all()), None)

    def reordered(self, order: Ints) -> "Solution":
        return Solution(
            self.slots[order],
            self.turns[order],
            self.confidence[order],
            tuple(Ranked(slots[order], score) for slots, score in self.alternatives),
            None if self.path is None else self.path[:, order],
            self.grids,
            self.picture[order],
            None if self.scores is None else self.scores[order],
        )


class Example(NamedTuple):
    """A set with its answer beside it."""

    given: ElementSet
    answer: Solution

    @classmethod
    def in_order(cls, elements: Elements) -> "Example":
        """A sequence, given first to last."""
        return cls(ElementSet(elements, Grid(1, len(elements))), Solution.upright(np.arange(len(elements))))

    def shuffled(self, rng: np.random.Generator) -> "Example":
        order = rng.permutation(len(self.given))
        return Example(self.given.reordered(order), self.answer.reordered(order))


class Batch:
    """Sets that are solved together."""

    def __init__(self, sets: Sequence[ElementSet]) -> None:
        self.sets = tuple(sets)

    def elements(self) -> list[Any]:
        return [element for one in self.sets for element in one.elements]
