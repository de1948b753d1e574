"""The solver that `posdiff.load` returns."""

import hashlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from posdiff import ops
from posdiff.config.loading import checked
from posdiff.errors import InputError, first_line
from posdiff.grid import Grid
from posdiff.hardware import default_device
from posdiff.methods.base import Method
from posdiff.methods.classical import CLASSICAL_SOLVERS, Classical
from posdiff.methods.sort_story.voting import Voting
from posdiff.model_file import find_model, read_models
from posdiff.sets import ElementSet, SetBatch, Solution
from posdiff.tasks.base import Task
from posdiff.tasks.puzzle.task import PuzzleTask

Pins = Mapping[int, int | tuple[int, int]]


@dataclass(frozen=True)
class Solver:
    task: Task
    method: Method
    device: torch.device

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
            grid: (rows, cols) of a puzzle.
            rotation: whether pieces may have been given quarter turns.
            pins: known pieces, as piece -> slot or piece -> (slot, turns).
            orders: how many of the best orders of a sequence to list in `alternatives`.
        """
        given = self.task.accept(elements, None if grid is None else Grid.parse(grid), rotation)
        if not 0 <= orders <= 100:
            raise InputError(f"orders must be between 0 and 100, not {orders}")
        if pins and self.task.dims == 1:
            raise InputError("only puzzle pieces can be pinned")
        given = replace(given, pins=_checked_pins(pins or {}, given))
        # One order for a set however it was listed, so that not even rounding can depend on the listing.
        identities = [hashlib.sha256(self.task.identity(element)).digest() for element in given.elements]
        order = np.array(sorted(range(len(given)), key=identities.__getitem__))
        (solution,) = self.method.solve(SetBatch([given.reordered(order)], self.device), orders)
        return solution.reordered(np.argsort(order))


def _checked_pins(pins: Pins, given: ElementSet) -> dict[int, tuple[int, int]]:
    checked_pins = {}
    for key, pin in pins.items():
        try:
            piece, slot, turns = map(operator.index, (key, *pin) if isinstance(pin, tuple | list) else (key, pin, 0))
        except (TypeError, ValueError) as error:
            raise InputError(f"a pin is piece -> slot or piece -> (slot, turns), not {key!r} -> {pin!r}") from error
        if not 0 <= piece < len(given) or not 0 <= slot < given.grid.cells:
            raise InputError(
                f"cannot pin piece {piece} to slot {slot}: there are {len(given)} pieces and {given.grid.cells} slots"
            )
        if turns % 4 and not given.rotation:
            raise InputError(f"piece {piece} is pinned with a turn, which needs rotation")
        checked_pins[piece] = (slot, turns % 4)
    if len({slot for slot, _ in checked_pins.values()}) < len(checked_pins):
        raise InputError("two pieces are pinned to one slot")
    return checked_pins


def load(
    model: str | Path, *, device: str | None = None, backend: ops.Backend = "auto", overrides: Sequence[str] = ()
) -> Solver:
    """Opens a run folder, a .safetensors file, "puzzle", "paikin-tal", "gallagher" or "pomeranz".

    Args:
        device: such as "cpu" or "cuda:1"; by default a GPU if there is one.
        backend: "auto", "triton", "torch" or "pyg".
        overrides: key=value changes to the stored config, such as "method.start=gaussian".
    """
    if backend not in get_args(ops.Backend):
        raise InputError(f"the backend is one of {', '.join(get_args(ops.Backend))}, not {backend!r}")
    if isinstance(model, str) and model in CLASSICAL_SOLVERS:
        if stray := [override for override in overrides if not override.startswith("task.")]:
            raise InputError(f"'{model}' has no setting {stray[0].partition('=')[0]}")
        task = checked(PuzzleTask, {}, [override.removeprefix("task.") for override in overrides])
        return Solver(task, Classical(model), torch.device("cpu"))
    try:
        chosen = torch.empty(0, device=device or default_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device {device!r}: {first_line(error)}") from error
    stored, _ = read_models(find_model(model), overrides)
    members = [one.build(backend).to(chosen) for one in stored]
    return Solver(stored[0].config.task, members[0] if len(members) == 1 else Voting(members), chosen)
