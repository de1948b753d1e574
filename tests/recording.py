"""What fixtures/v1/behaviour.json holds. Release 0.1.0 wrote it by running this file, so only public names are used."""

import json
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import skimage
import torch

import posdiff
from posdiff.nn.batch import SetBatch

V1 = Path(__file__).parent / "fixtures/v1"
PICTURE = {"png": (Path(skimage.__file__).parent / "data/chelsea.png").read_bytes()}
TEXT = [
    "first the cat ran .",
    "second the hen sat .",
    "then the dog hid .",
    "later the goat ate .",
    "finally the frog .",
]
STORY = {"json": json.dumps({"sentences": TEXT}).encode()}
STORY |= {f"{index}.ppm": b"P6 8 8 255 " + bytes([50 * index, 90, 250 - 50 * index]) * 64 for index in range(5)}
DAMAGED = ["task.grids=5x6", "task.rotation=true", "task.missing=0.1"]
FIRST_WEIGHTS = "puzzle-0.1"  # which that release called "puzzle"
CASES = {
    "puzzle": (FIRST_WEIGHTS, ["task.grids=6x7", "task.piece=24x20", "task.erosion=1"], PICTURE),
    "puzzle, damaged": (FIRST_WEIGHTS, DAMAGED, PICTURE),
    "puzzle, greedy": (FIRST_WEIGHTS, ["task.grids=6x6", "method.decoder=greedy", "method.start=gaussian"], PICTURE),
    **{name: (name, DAMAGED, PICTURE) for name in ("pomeranz", "gallagher", "paikin-tal")},
    **{name: (f"{name}.safetensors", [], STORY) for name in ("text", "story", "ensemble")},
}


def seeded_loss(model, examples):
    batch = SetBatch([example.given for example in examples])
    slots, turns = torch.tensor(np.hstack([(one.answer.slots, one.answer.turns) for one in examples]))
    torch.manual_seed(0)
    return model.train()(batch, SimpleNamespace(slots=slots, turns=turns)).item()


def observe(name):
    model, overrides, record = CASES[name]
    with chdir(V1):  # where the models' language model is
        solver, rng = posdiff.load(model, device="cpu", overrides=overrides), np.random.default_rng(0)
        given = next(solver.task.cases(record, rng))[1].shuffled(rng).given
        options = {"grid": given.grid, "rotation": given.rotation} if record is PICTURE else {"orders": 3}
        solution = solver.solve(given.elements, **options)
        examples = [solver.task.sample(record, rng).shuffled(rng) for _ in range(3)]
        trained = [
            one for one in getattr(solver.method, "members", [solver.method]) if isinstance(one, torch.nn.Module)
        ]
        return {
            "slots": solution.slots.tolist(),
            "turns": solution.turns.tolist(),
            "orders": [one.slots.tolist() for one in solution.alternatives],
            "confidence": solution.confidence.astype(float).round(4).tolist(),
            "positions": [] if solution.path is None else solution.path[-1].ravel().astype(float).round(4).tolist(),
            "losses": [seeded_loss(one, examples) for one in trained],
        }
