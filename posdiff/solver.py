"""The solver that `posdiff.load` returns."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from posdiff.config.model_file import find_model, read_models
from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.method import Method
from posdiff.core.sets import ElementSet, Solution
from posdiff.core.task import Pins, Task


class Solver:
    def __init__(self, task: Task, method: Method, device: object = None) -> None:
        """`device` is accepted and unused: a solver works wherever its method is."""
        self.task, self.method = task, method

    @property
    def device(self) -> Any:
        import torch

        return torch.device(self.method.device)

    def solve(
        self,
        elements: Any,
        grid: tuple[int, int] | str | None = None,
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
        task = self.task.suited_to(elements)
        possible = task.possible_sets(elements, None if grid is None else Grid.parse(grid), rotation)
        if not 0 <= orders <= 100:
            raise InputError(f"orders must be between 0 and 100, not {orders}")
        if pins and len(possible) > 1:
            raise InputError("pins need grid=(rows, cols)")
        solutions = (self._solve(task, task.pinned(given, pins) if pins else given, orders) for given in possible)
        return max(solutions, key=lambda solution: solution.confidence.mean())

    def _solve(self, task: Task, given: ElementSet, orders: int) -> Solution:
        # One order for a set however it was listed, so that not even rounding can depend on the listing.
        identities = [hashlib.sha256(task.identity(element)).digest() for element in given.elements]
        order = np.array(sorted(range(len(given)), key=identities.__getitem__))
        (solution,) = self.method.solve(self.method.pack([given.reordered(order)]), orders)
        return replace(task.holding_pins(given, solution.reordered(np.argsort(order))), grids=[given.grid])


def load(
    model: str | Path, *, device: str | None = None, backend: Backend = "auto", overrides: Sequence[str] = ()
) -> Solver:
    """Opens a run folder, a .safetensors file, or a named model.

    Those are "puzzle", "paikin-tal", "gallagher", "pomeranz", "likelihood" and "random".

    Args:
        device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
        backend: "auto", "triton", "torch" or "pyg".
        overrides: key=value changes to the stored config, such as "method.start=gaussian".
    """
    if backend not in get_args(Backend):
        raise InputError(f"the backend is one of {', '.join(get_args(Backend))}, not {backend!r}")
    stored, _ = read_models(find_model(model), overrides)
    task, members = stored[0].config.task, [one.build(backend, device) for one in stored]
    return Solver(task, members[0] if len(members) == 1 else task.voting()(members))
