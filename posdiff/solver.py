"""The solver that `posdiff.load` returns."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from posdiff.config.loading import checked
from posdiff.config.model_file import find_model, read_models
from posdiff.config.overrides import ScoringConfig, outside, within
from posdiff.core.backend import Backend
from posdiff.core.calibration import Calibration, calibrated
from posdiff.core.decoder import Adjacency
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.limits import MAX_ORDERS
from posdiff.core.method import Method
from posdiff.core.sets import ElementSet, HeapPart, Ints, Pictures, Solution
from posdiff.core.task import Pins, Task
from posdiff.io.console import progress

GridLike = tuple[int, int] | str | None

ELEMENTS_PER_BATCH = 1200
_OF_A_STRAY = {"slots": -1, "turns": 0, "confidence": 0.0, "picture": -1}


class _Attempt(NamedTuple):
    """One way to read one of the sets."""

    number: int
    task: Task
    given: ElementSet
    has_free_grid: bool = False  # so the whole may take a quarter turn
    strays: Ints | None = None  # the user's elements that are left out of `given`


class Solver:
    def __init__(self, task: Task, method: Method, seed: int = 0, calibration: Calibration | None = None) -> None:
        self.task, self.method, self.seed, self.calibration = task, method, seed, calibration or {}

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

    def solve_pinned(self, elements: Any, grid: Grid, rotation: bool, pins: Pins) -> Solution:
        """With pins that are not in doubt."""
        return next(self._solve(self._attempts(0, elements, grid, rotation, pins), 0))

    def adjacency(self, elements: Any, rotation: bool) -> tuple[Ints, Adjacency] | None:
        """With no frame given: the order in which the elements were scored, and the scores."""
        task = self.task.suited_to(elements)
        if not self.method.has_adjacency or (heap := task.heap(elements, rotation)) is None:
            return None
        with self._settings():
            return (order := _canonical_order(task, heap)), self.method.adjacency(heap.reordered(order))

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

    def log_odds(self, elements: Any, solution: Solution, slots: Any) -> float | None:
        """How much likelier these `slots` are than a sequence's solution, as a logarithm. None if it is not known.

        The solution must have been asked for `orders`.
        """
        given, slots = self.task.suited_to(elements).accept(elements, None, False), np.asarray(slots)
        if sorted(slots.tolist()) != list(range(len(given))):
            raise InputError(f"slots must hold each rank from 0 to {len(given) - 1} once")
        return 0.0 if (slots == solution.slots).all() else self.method.log_odds(given, solution, slots)

    def solve_sets(self, sets: Sequence[ElementSet], orders: int = 0) -> list[Solution]:
        """One batch of sets that are already checked and shuffled."""
        with self._settings():
            return [calibrated(one, self.calibration) for one in self.method.solve(self.method.pack(sets), orders)]

    def _settings(self) -> AbstractContextManager[None]:
        if str(self.method.device) == "cpu":  # where some methods never load torch
            return nullcontext()
        from posdiff.nn.hardware import cudnn_settings

        return cudnn_settings()

    def _attempts(
        self, number: int, elements: Any, grid: GridLike, rotation: bool, pins: Pins | None
    ) -> list[_Attempt]:
        task = self.task.suited_to(elements)
        known = None if grid is None else Grid.parse(grid)
        has_too_many = known is not None and task.dims > 1 and known.cells < len(elements)
        grids, members = [known], None
        if (known is None or has_too_many) and not pins and (parts := self._heap_parts(task, elements, rotation, 1)):
            grids, members = parts[0].grids if known is None else grids, np.sort(parts[0].members)
        if members is None or len(members) == len(elements) or (known and known.cells < len(members)):
            members = None
        possible = _on_grids(task, elements if members is None else [elements[at] for at in members], grids, rotation)
        if pins and len(possible) > 1:
            raise InputError("pins need grid=(rows, cols)")
        held = task.with_pins(possible[0], pins) if pins else possible
        strays = None if members is None else np.setdiff1d(range(len(elements)), members)
        return [_Attempt(number, task, replace(one, seed=self.seed), known is None, strays) for one in held]

    def _heap_parts(self, task: Task, elements: Any, rotation: bool, pictures: Pictures) -> list[HeapPart] | None:
        if (scored := self.adjacency(elements, rotation)) is None:
            return None
        return [HeapPart(scored[0][members], grids) for members, grids in task.sort_out(scored[1], pictures)]

    def _solve_heap(self, elements: Any, rotation: bool, pictures: Pictures) -> Solution:
        if pictures != "auto" and not (isinstance(pictures, Integral) and pictures > 0):
            raise InputError(f'pictures is "auto" or a count, not {pictures!r}')
        task = self.task.suited_to(elements)
        if (parts := self._heap_parts(task, elements, rotation, pictures)) is None:
            raise InputError("only a puzzle model that scores seams, such as `puzzle`, can tell pictures apart")
        attempts = [
            _Attempt(number, task, replace(one, seed=self.seed), has_free_grid=True)
            for number, (members, grids) in enumerate(parts)
            for one in _on_grids(task, [elements[at] for at in members], grids, rotation)
        ]
        members = np.concatenate([part.members for part in parts])
        return _with_strays(_joined(self._best(attempts, 0), parts), np.setdiff1d(range(len(elements)), members))

    def _best(self, attempts: Sequence[_Attempt], orders: int) -> list[Solution]:
        """For each set, the surest of its attempts."""
        if not 0 <= orders <= MAX_ORDERS:
            raise InputError(f"orders must be between 0 and {MAX_ORDERS}, not {orders}")
        best: dict[int, tuple[_Attempt, Solution]] = {}
        with progress("solving", len({attempt.number for attempt in attempts})) as update:
            for batch in _batches(attempts):
                for solved in zip(batch, self._solve(batch, orders), strict=True):
                    rival = best.get(solved[0].number, solved)
                    best[solved[0].number] = max(rival, solved, key=lambda one: one[1].confidence.mean())
                update(len(best), "")
        return [self._finished(*best[number]) for number in sorted(best)]

    def _finished(self, attempt: _Attempt, solution: Solution) -> Solution:
        def solve(given: ElementSet) -> Solution:
            return next(self._solve([attempt._replace(given=given)], 0))

        if attempt.given.pins:
            return attempt.task.doubting_pins(attempt.given, solution, solve)
        return _with_strays(attempt.task.stood_upright(attempt.given, solution, attempt.has_free_grid), attempt.strays)

    def _solve(self, batch: Sequence[_Attempt], orders: int) -> Iterator[Solution]:
        listings = [_canonical_order(task, given) for _, task, given, *_ in batch]
        sets = [attempt.given.reordered(order) for attempt, order in zip(batch, listings, strict=True)]
        solutions = self.solve_sets(sets, orders)
        for (_, task, given, *_), order, solution in zip(batch, listings, solutions, strict=True):
            yield replace(task.holding_pins(given, solution.reordered(np.argsort(order))), grids=[given.grid])


def _on_grids(task: Task, elements: Any, grids: Sequence[Grid | None], rotation: bool) -> list[ElementSet]:
    return [one for grid in grids for one in task.possible_sets(elements, grid, rotation)]


def _joined(solutions: Sequence[Solution], parts: Sequence[HeapPart]) -> Solution:
    slots, turns, confidence = (
        np.concatenate([getattr(one, name) for one in solutions]) for name in ("slots", "turns", "confidence")
    )
    picture = np.repeat(np.arange(len(parts)), [len(part.members) for part in parts])
    joined = Solution(slots, turns, confidence, grids=[one.grids[0] for one in solutions], picture=picture)
    return joined.reordered(np.concatenate([part.members for part in parts]).argsort())


def _with_strays(solution: Solution, strays: Ints | None) -> Solution:
    """They have the slot -1 in the picture -1."""
    if strays is None or not len(strays):
        return solution
    at = strays - np.arange(len(strays))
    arrays: dict[str, Any] = {
        name: np.insert(getattr(solution, name), at, value) for name, value in _OF_A_STRAY.items()
    }
    return Solution(**arrays, grids=solution.grids)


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

    Those are "puzzle", "puzzle-0.2", "puzzle-0.1", "shreds", "paikin-tal", "gallagher", "pomeranz", "text",
    "story", "pages", "frames", "likelihood" and "random".

    Args:
        device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
        backend: "auto", "triton", "torch" or "pyg".
        overrides: key=value changes to the stored config, such as "method.start=gaussian";
            and "seed=1" for other samples.
    """
    if backend not in get_args(Backend):
        raise InputError(f"the backend is one of {', '.join(get_args(Backend))}, not {backend!r}")
    stored, notes = read_models(find_model(model), outside(overrides, "seed"))
    task, members = stored[0].config.task, [one.build(backend, device) for one in stored]
    seed = checked(ScoringConfig, {"task": task}, within(overrides, "seed")).seed
    return Solver(task, members[0] if len(members) == 1 else task.voting()(members), seed, notes.get("calibration"))
