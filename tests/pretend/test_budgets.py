"""How many launches and waits the work that users time takes. Writes build/launches.json.

Each piece of work is first done once on other, smaller data, as a process tries its kernels and allocates only once.
"""

import json

import numpy as np
import pytest
import torch

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.io.sources import open_source
from posdiff.io.stream import Cursor
from posdiff.nn.batch import collate
from posdiff.training.engine import Engine
from posdiff.training.loader import Loader
from pretend_cuda import GPU
from support import ROOT, puzzle

MOST_LAUNCHES = {"best_step": 2500, "paper_step": 1500, "solve_144": 1000, "solve_625": 1000, "order": 1500}
MOST_WAITS = 10
# At these sizes they take the interpreter many minutes, and no count depends on their values. Other tests check those.
IDLE = ("forward_kernel", "backward_kernel", "candidates_backward_kernel", "sinkhorn_backward_kernel")


@pytest.fixture(scope="module")
def hold():
    found = {}

    def check(name, tally):
        found[name] = tally.totals()
        (ROOT / "build").mkdir(exist_ok=True)
        (ROOT / "build/launches.json").write_text(json.dumps(found, indent=1) + "\n")
        assert found[name]["launches"] <= MOST_LAUNCHES[name], tally.launches.most_common(40)
        assert found[name]["waits"] <= MOST_WAITS, tally.waits

    return check


def triton_kernels(tally):
    return {name.split()[1].removesuffix("_kernel") for name in tally.launches if name.startswith("Triton")}


def counted_step(name, corpus, cluster):
    """The bundled config as it is, but for its data. No width or budget is changed."""
    config = load_run_config([name, "data.workers=0"])
    examples = Loader(config, open_source(str(corpus.puzzles), "puzzle"), [(0, Cursor())], 1).take().examples
    pieces = sum(len(example.given) for example in examples)
    assert pieces > 0.9 * config.data.budget or len(examples) == config.data.sets
    engine = Engine(config.build(config.backend), config.train, cluster)
    engine.step([collate([puzzle("2x3")], cluster.device)], 6, 0)
    with GPU.counting(IDLE) as tally:
        result = engine.step([collate(examples, cluster.device)], pieces, 1)
    loss, skipped = result.tolist()
    assert loss > 0
    assert not skipped
    return tally, examples


def test_a_step_of_our_recipe(hold, corpus, cluster):
    tally, examples = counted_step("puzzle/best", corpus, cluster)
    assert len({example.given.elements.shape for example in examples}) >= 10
    assert {"candidates_backward", "sinkhorn_backward", "backward"} <= triton_kernels(tally)
    hold("best_step", tally)


def test_a_step_of_the_published_model(hold, corpus, cluster):
    hold("paper_step", counted_step("puzzle/paper", corpus, cluster)[0])


@pytest.mark.parametrize("side", [12, 25])
def test_a_solve_with_the_shipped_weights(hold, side):
    solver, (given, answer) = posdiff.load("puzzle"), puzzle(side)
    solver.solve(puzzle(2).given.elements, (2, 2))
    with GPU.counting() as tally:
        solution = solver.solve(given.elements, given.grid)
    assert np.mean(solution.slots == answer.slots) >= 0.98
    assert triton_kernels(tally) == {"candidates", "sinkhorn", "forward", "ddim"}
    hold(f"solve_{side**2}", tally)


def test_an_order_of_24_samples(hold, corpus):
    """The language models are narrow, random stand-ins, of the families and depths of those that the config names."""
    bart, bert = (corpus.language_model(family, layers=6) for family in ("bart", "bert"))
    config = load_run_config(["sentences/cpu", f"encoder.model={bart}", f"encoder.companion.model={bert}"])
    assert config.method.samples == 24
    solver = posdiff.Solver(config.task, config.build().cuda().eval(), torch.device("cuda", 0))
    solver.solve(["first the cat .", "then ."])
    text = [f"the {'cat ' * index}sat ." for index in range(8)]
    with GPU.counting() as tally:
        assert sorted(solver.solve(text, orders=3).slots) == list(range(8))
    hold("order", tally)
