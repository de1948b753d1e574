"""The solver that `posdiff.load` returns."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from posdiff.config.loading import checked
from posdiff.config.model_file import find_model, read_models
from posdiff.config.trial import Trial, outside, within
from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.method import Method
from posdiff.core.sets import ElementSet, Ints, Solution
from posdiff.core.task import Pins, Task
from posdiff.io.console import progress

GridLike = tuple[int, int] | str | None

ELEMENTS_PER_BATCH = 1200


class _Attempt(NamedTuple):
    """One way to read one of the sets."""

    number: int
    task: Task
    given: ElementSet


class Solver:
    def __init__(self, task: Task, method: Method, device: object = None, seed: int = 0) -> None:
        """`device` is accepted and unused: a solver works wherever its method is."""
        self.task, self.method, self.seed = task, method, seed

    @property
    def device(self) -> Any:
        import torch

        return torch.device(self.method.device)

    def solve(
        self,
        elements: Any,
        grid: GridLike = None,
        *,
        rotation: bool = False,
        pins: Pins | None = None,
        orders: int = 0,
    ) -> Solution:
        """Puts one set in order; `slots[i]` of the result is the place of element i.

        Args:
            elements: uint8 pieces [N, H, W, 3], sentences, or (PIL image, caption) pairs.
            grid: (rows, cols) of a puzzle. Without it, each full grid of a likely shape is tried.
            rotation: whether pieces may have been given quarter turns.
            pins: known places, as element -> slot, or for a piece -> (slot, turns).
            orders: how many of the best orders of a sequence to list in `alternatives`.
        """
        return self._best(self._attempts(0, elements, grid, rotation, pins), orders)[0]

    def solve_many(
        self,
        sets: Any,
        grid: GridLike | Sequence[GridLike] = None,
        *,
        rotation: bool = False,
        pins: Sequence[Pins | None] | None = None,
        orders: int = 0,
    ) -> list[Solution]:
        """What `solve` gives for each set, in batches. `grid` is one for all or a list, and `pins` is a list."""
        sets = list(sets)
        is_list = isinstance(grid, list | tuple) and not all(isinstance(number, Integral) for number in grid)
        grids: Any = grid if is_list else [grid] * len(sets)
        pins = [None] * len(sets) if pins is None else pins
        for name, each in (("grid", grids), ("pins", pins)):
            if not isinstance(each, list | tuple) or len(each) != len(sets):
                raise InputError(f"{name} must be a list with one entry for each of the {len(sets)} sets")
        attempts = []
        for number, elements in enumerate(sets):
            try:
                attempts += self._attempts(number, elements, grids[number], rotation, pins[number])
            except InputError as error:
                raise InputError(f"set {number}: {error}") from error
        return self._best(attempts, orders)

    def _attempts(
        self, number: int, elements: Any, grid: GridLike, rotation: bool, pins: Pins | None
    ) -> list[_Attempt]:
        task = self.task.suited_to(elements)
        possible = task.possible_sets(elements, None if grid is None else Grid.parse(grid), rotation)
        if pins and len(possible) > 1:
            raise InputError("pins need grid=(rows, cols)")
        return [
            _Attempt(number, task, replace(task.pinned(one, pins) if pins else one, seed=self.seed)) for one in possible
        ]

    def _best(self, attempts: Sequence[_Attempt], orders: int) -> list[Solution]:
        """For each set, the surest of its attempts."""
        if not 0 <= orders <= 100:
            raise InputError(f"orders must be between 0 and 100, not {orders}")
        best: dict[int, Solution] = {}
        with progress("solving", len({attempt.number for attempt in attempts})) as update:
            for batch in _batches(attempts):
                for attempt, solution in zip(batch, self._solve(batch, orders), strict=True):
                    rival = best.get(attempt.number, solution)
                    best[attempt.number] = max(rival, solution, key=lambda one: one.confidence.mean())
                update(len(best), "")
        return [best[number] for number in sorted(best)]

    def _solve(self, batch: Sequence[_Attempt], orders: int) -> Iterator[Solution]:
        listings = [_canonical_order(task, given) for _, task, given in batch]
        sets = [attempt.given.reordered(order) for attempt, order in zip(batch, listings, strict=True)]
        solutions = self.method.solve(self.method.pack(sets), orders)
        for (_, task, given), order, solution in zip(batch, listings, solutions, strict=True):
            yield replace(task.holding_pins(given, solution.reordered(np.argsort(order))), grids=[given.grid])


def _canonical_order(task: Task, given: ElementSet) -> Ints:
    """One order for a set however it was listed, so that not even rounding can depend on the listing."""
    identities = [hashlib.sha256(task.identity(element)).digest() for element in given.elements]
    return np.array(sorted(range(len(given)), key=identities.__getitem__))


def _batches(attempts: Sequence[_Attempt]) -> Iterator[list[_Attempt]]:
    """Sets of like size together."""
    batch: list[_Attempt] = []
    for attempt in sorted(attempts, key=lambda attempt: len(attempt.given)):
        if batch and (len(batch) + 1) * len(attempt.given) > ELEMENTS_PER_BATCH:
            yield batch
            batch = []
        batch.append(attempt)
    if batch:
        yield batch


def load(
    model: str | Path, *, device: str | None = None, backend: Backend = "auto", overrides: Sequence[str] = ()
) -> Solver:
    """Opens a run folder, a .safetensors file, "hf-hub:owner/name@revision", or a named model.

    Those are "puzzle", "paikin-tal", "gallagher", "pomeranz", "likelihood" and "random".

    Args:
        device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
        backend: "auto", "triton", "torch" or "pyg".
        overrides: key=value changes to the stored config, such as "method.start=gaussian";
            and "seed=1" for other samples.
    """
    if backend not in get_args(Backend):
        raise InputError(f"the backend is one of {', '.join(get_args(Backend))}, not {backend!r}")
    stored, _ = read_models(find_model(model), outside(overrides, "seed"))
    task, members = stored[0].config.task, [one.build(backend, device) for one in stored]
    seed = checked(Trial, {"task": task}, within(overrides, "seed")).seed
    return Solver(task, members[0] if len(members) == 1 else task.voting()(members), seed=seed)
