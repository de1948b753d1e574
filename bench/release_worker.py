"""Does the jobs that release.py names on standard input, with whichever posdiff it imports: so only the public one."""

import ctypes
import json
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import skimage
import torch

import posdiff
from posdiff.nn.batch import SetBatch

PICTURE = {"png": (Path(skimage.__file__).parent / "data/coffee.png").read_bytes()}
WEIGHTS = Path(__file__).parents[1] / "posdiff/weights/puzzle-0.1.safetensors"  # the same for both


@cache
def _solver(*overrides: str) -> Any:
    return posdiff.load(WEIGHTS, overrides=overrides)


@cache
def _batches(budget: int, count: int) -> list[list[Any]]:
    """Puzzles of all the shapes and kinds of damage that the shipped weights were trained on."""
    rng, batches = np.random.default_rng(0), []
    for _ in range(count):
        batch = [_solver().task.sample(PICTURE, rng).shuffled(rng)]
        while sum(len(example.given) for example in batch) < budget - 100:
            batch.append(_solver().task.sample(PICTURE, rng).shuffled(rng))
        batches.append(sorted(batch, key=lambda example: (len(example.given), example.given.grid)))
    return batches


def steps(budget: int, count: int) -> list[float]:
    """Forward and backward, for each of several batches."""
    model, losses = _solver().method.train(), []
    torch.manual_seed(0)
    for examples in _batches(budget, count):
        batch = SetBatch([example.given for example in examples], _solver().device)
        slots, turns = batch.packing.tensor(np.hstack([(one.answer.slots, one.answer.turns) for one in examples]))
        model.zero_grad()
        losses.append(model(batch, SimpleNamespace(slots=slots, turns=turns)))
        losses[-1].backward()
    return [loss.item() for loss in losses]


@cache
def _puzzle(side: int) -> Any:
    rng = np.random.default_rng(0)
    return next(_solver(f"task.grids={side}").task.cases(PICTURE, rng))[1].shuffled(rng).given.elements


def solve(side: int) -> list[int]:
    return _solver(f"task.grids={side}").solve(_puzzle(side), (side, side)).slots.tolist()


if __name__ == "__main__":
    # As posdiff's commands do: flush denormals, and keep freed memory.
    torch.set_flush_denormal(True)
    for setting, value in ((-3, 2**28), (-1, -1)):
        ctypes.CDLL(None).mallopt(setting, value)
    jobs: dict[str, Any] = {"home": lambda: posdiff.__file__, "steps": steps, "solve": solve}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(jobs[name](*arguments)), flush=True)
