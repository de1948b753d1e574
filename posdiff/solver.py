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
from posdiff.core.sets import ElementSet, Ints, Pictures, Share, Solution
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
        pictures: Pictures = 1,
    ) -> Solution:
        """Puts one set in order; `slots[i]` of the result is the place of element i.

        Args:
            elements: uint8 pieces [N, H, W, 3], sentences, or (PIL image, caption) pairs.
            grid: (rows, cols) of a puzzle. Without it, the grid is found.
            rotation: whether pieces may have been given quarter turns.
            pins: known places, as element -> slot, or for a piece -> (slot, turns).
            orders: how many of the best orders of a sequence to list in `alternatives`.
            pictures: how many pictures the pieces come from, or "auto". Piece i lies in `grids[picture[i]]`.
        """
        if pictures != 1:
            if grid is not None or pins:
                raise InputError("several pictures each get a grid of their own, so give no grid and no pins")
            return self._solve_heap(elements, rotation, pictures)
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
        shares = None if grid is not None or pins else self._shares(task, task.heap(elements, rotation), 1)
        grids = shares[0].grids if shares else [None if grid is None else Grid.parse(grid)]
        possible = _on_grids(task, elements, grids, rotation)
        if pins and len(possible) > 1:
            raise InputError("pins need grid=(rows, cols)")
        held = task.pinned(possible[0], pins) if pins else possible
        return [_Attempt(number, task, replace(one, seed=self.seed)) for one in held]

    def _shares(self, task: Task, heap: ElementSet | None, pictures: Pictures) -> list[Share] | None:
        if heap is None:
            return None
        order = _canonical_order(task, heap)
        shares = self.method.sort_out(heap.reordered(order), pictures)
        return shares and [Share(order[members], grids) for members, grids in shares]

    def _solve_heap(self, elements: Any, rotation: bool, pictures: Pictures) -> Solution:
        if pictures != "auto" and not (isinstance(pictures, Integral) and pictures > 0):
            raise InputError(f'pictures is "auto" or a count, not {pictures!r}')
        task = self.task.suited_to(elements)
        heap = task.heap(elements, rotation)
        if heap is None or (shares := self._shares(task, heap, pictures)) is None:
            raise InputError("only a puzzle model with the seam denoiser, such as `puzzle`, can tell pictures apart")
        attempts = [
            _Attempt(number, task, replace(one, seed=self.seed))
            for number, (members, grids) in enumerate(shares)
            for one in _on_grids(task, np.asarray(heap.elements)[members], grids, rotation)
        ]
        return _joined(self._best(attempts, 0), shares)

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


def _on_grids(task: Task, elements: Any, grids: Sequence[Grid | None], rotation: bool) -> list[ElementSet]:
    return [one for grid in grids for one in task.possible_sets(elements, grid, rotation)]


def _joined(solutions: Sequence[Solution], shares: Sequence[Share]) -> Solution:
    slots, turns, confidence = (
        np.concatenate([getattr(one, name) for one in solutions]) for name in ("slots", "turns", "confidence")
    )
    picture = np.repeat(np.arange(len(shares)), [len(share.members) for share in shares])
    joined = Solution(slots, turns, confidence, grids=[one.grids[0] for one in solutions], picture=picture)
    return joined.reordered(np.concatenate([share.members for share in shares]).argsort())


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

    Those are "puzzle", "puzzle-0.1", "paikin-tal", "gallagher", "pomeranz", "text", "likelihood" and "random".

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
