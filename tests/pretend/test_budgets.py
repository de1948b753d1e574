"""How many launches and waits the work that users time takes. Writes build/launches.json.

Each piece of work is first done once on other, smaller data, as a process tries its kernels and allocates only once.
"""

import json

import numpy as np
import pytest

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.io.sources import open_source
from posdiff.nn.batch import collate
from posdiff.nn.ops import backends
from posdiff.training.engine import Engine, MicroBatch
from pretend_cuda import GPU
from support import ROOT, loader_of, puzzle

MOST_LAUNCHES = {
    "best_step": 1500,
    "seam_step": 2500,
    "paper_step": 1500,
    "solve_144": 1000,
    "solve_625": 1000,
    "slot_solve": 1500,
    "shipped_solve": 1500,
    "order": 1500,
}
MOST_WAITS = {"best_step": 2, "seam_step": 2, "paper_step": 0}  # and otherwise 10
# At these sizes they take the interpreter many minutes, and no count depends on their values. Other tests check those.
IDLE = ("forward", "backward", "unfuse", "candidates_backward", "sinkhorn_backward", "dual", "mix", "gradient")
IDLE = (*(f"{name}_kernel" for name in IDLE), "norm_kernel", "norm_backward_kernel")


@pytest.fixture(scope="module")
def hold():
    found = {}

    def check(name, tally):
        found[name] = tally.totals()
        (ROOT / "build").mkdir(exist_ok=True)
        (ROOT / "build/launches.json").write_text(json.dumps(found, indent=1) + "\n")
        assert found[name]["launches"] <= MOST_LAUNCHES[name], tally.launches.most_common(40)
        assert found[name]["waits"] <= MOST_WAITS.get(name, 10), tally.waits

    return check


@pytest.fixture(autouse=True)
def _kernels_are_trusted(monkeypatch):
    """An idle one would fail its trial."""
    monkeypatch.setattr(backends, "agrees_with_twin", lambda *_: True)


def triton_kernels(tally):
    return {name.split()[1].removesuffix("_kernel") for name in tally.launches if name.startswith("Triton")}


def counted_step(name, corpus, cluster, *changes):
    config = load_run_config([name, "data.workers=0", "train.global_budget=null", *changes])
    examples = loader_of(config, open_source(str(corpus.puzzles), "puzzle")).take().examples
    pieces = sum(len(example.given) for example in examples)
    assert pieces > 0.9 * config.data.budget or len(examples) == config.data.sets
    engine = Engine(config.build(config.backend), config.train, cluster, micro_batches=1)
    # DeepSpeed's own timer would begin to wait for the device after two steps. The first of a shape records graphs.
    for step, batch in enumerate([[puzzle("2x3")]] * 2 + [examples] * 2):
        with GPU.counting(IDLE) as tally:
            figures = engine.step([MicroBatch(*collate(batch, cluster.device))], pieces, step)
    assert figures["loss"] > 0
    assert not figures["skipped"]
    return tally, examples


def test_a_step_of_our_recipe(hold, corpus, cluster):
    """At its own depth and budget, but narrow, as a CPU does the arithmetic."""
    tally, examples = counted_step(
        "puzzle/best", corpus, cluster, "method.width=64", "encoder.border={fine_width: 8, coarse_width: 8, code: 3}"
    )
    assert len({example.given.elements.shape for example in examples}) >= 10
    assert {"candidates_backward", "sinkhorn_backward"} <= triton_kernels(tally)
    hold("best_step", tally)


def test_a_step_of_the_seam_head(hold, corpus, cluster):
    hold("seam_step", counted_step("puzzle/shipped", corpus, cluster, "data.budget=2048")[0])


def test_a_step_of_the_published_model(hold, corpus, cluster):
    hold("paper_step", counted_step("puzzle/paper", corpus, cluster)[0])


@pytest.mark.parametrize("side", [12, 25])
def test_a_solve_with_the_seam_head(hold, side):
    solver, (given, answer) = posdiff.load("puzzle-0.2"), puzzle(side)
    solver.solve(puzzle(2).given.elements, (2, 2))
    with GPU.counting() as tally:
        solution = solver.solve(given.elements, given.grid)
    assert np.mean(solution.slots == answer.slots) >= 0.98
    assert triton_kernels(tally) == {"candidates", "sinkhorn", "forward", "ddim"}
    hold(f"solve_{side**2}", tally)


def test_a_solve_with_the_shipped_weights(hold):
    solver, given = posdiff.load("puzzle"), puzzle(12).given
    solver.solve(puzzle(2).given.elements, (2, 2))
    with GPU.counting(IDLE) as tally:
        solver.solve(given.elements, given.grid)
    hold("shipped_solve", tally)
    np.testing.assert_array_equal(solver.solve(puzzle(4).given.elements, (4, 4)).slots, puzzle(4).answer.slots)


def test_sixteen_steps_of_slot_diffusion(hold):
    config = load_run_config(["puzzle/best", "method={width: 64, layers: 2, settled_above: 1, patience: 1}"])
    solver = posdiff.Solver(config.task, config.build().cuda().eval())
    solver.solve(puzzle(2).given.elements, (2, 2))
    with GPU.counting(IDLE) as tally:
        solver.solve_many([puzzle(side).given.elements for side in (6, 8, 10, 12)], [(n, n) for n in (6, 8, 10, 12)])
    assert tally.launches["graph replay"] == 15
    hold("slot_solve", tally)


def test_an_order_of_24_samples(hold, corpus):
    """The language models are narrow, random stand-ins, of the families and depths of those that the config names."""
    bart, bert = (corpus.language_model(family, layers=6) for family in ("bart", "bert"))
    config = load_run_config(["sentences/cpu", f"encoder.model={bart}", f"encoder.companion.model={bert}"])
    assert config.method.samples == 24
    solver = posdiff.Solver(config.task, config.build().cuda().eval())
    solver.solve(["first the cat .", "then ."])
    text = [f"the {'cat ' * index}sat ." for index in range(8)]
    with GPU.counting() as tally:
        assert sorted(solver.solve(text, orders=3).slots) == list(range(8))
    hold("order", tally)
