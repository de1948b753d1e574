"""Where a GPU takes another path than a CPU, the results are the same."""

import numpy as np
import pytest
import torch

import posdiff
from posdiff.nn.batch import collate
from posdiff.puzzle.seams import springs
from posdiff.sequence.encoders.tuned import TextConfig
from pretend_cuda import GPU
from pretend_cuda.runtime import Graph
from support import puzzle

DEVICES = ("cpu", "cuda:0")


def test_one_padded_bucket_the_kernels_and_the_graph_give_the_cpus_gradients_and_solutions():
    examples = [
        puzzle("3x4", "21x28"),
        puzzle(4, rotation=True),
        puzzle(4, 9, missing=0.1),
        puzzle(1),
        puzzle(2, "90x40"),
    ]
    results = []
    for device in DEVICES:
        model = posdiff.load("puzzle-0.2", device=device, overrides=["method.inference_ratio=75"]).method
        batch, truth = collate(examples, device)
        solutions = [torch.tensor(array) for one in model.solve(batch) for array in (one.slots, one.turns, one.path)]
        torch.manual_seed(0)
        model.train()(batch, truth).backward()
        results.append([*solutions, *(one.grad.cpu() / one.grad.abs().max().cpu() for one in model.parameters())])
    torch.testing.assert_close(*results, atol=5e-3, rtol=0)


@pytest.mark.parametrize(("family", "decoder"), [("bert", False), ("roberta", False), ("bart", False), ("bart", True)])
def test_sentences_padded_into_one_pass_have_the_states_that_they_have_alone(corpus, family, decoder):
    text = ["first the cat sat .", "then .", "later the hen the dog the frog ran ."]
    encoder = TextConfig(model=str(corpus.language_model(family)), decoder=decoder).build("torch").cuda()
    alone = [encoder.language_model.states([sentence])[0] for sentence in text]
    torch.testing.assert_close(encoder.language_model.states(text), alone, atol=0.05, rtol=0.02)


def test_conjugate_gradients_seldom_wait(monkeypatch):
    monkeypatch.setattr(springs, "DIRECT_LIMIT", 0)
    solver, (given, answer) = posdiff.load("puzzle-0.2", backend="torch"), puzzle(12)
    with GPU.counting() as tally:
        np.testing.assert_array_equal(solver.solve(given.elements, given.grid).slots, answer.slots)
    assert tally.totals()["waits"] <= 10 + 30 * 4  # 30 solves, of dozens of iterations each


def test_all_graphs_of_a_thread_share_one_pool():
    solver = posdiff.load("puzzle-0.2", backend="torch")
    solver.solve(puzzle(2).given.elements, (2, 2))
    pools = set(Graph.pools)
    with GPU.counting() as tally:
        for side in (3, 4):
            solver.solve(puzzle(side).given.elements, (side, side))
    assert tally.launches["graph replay"] == 2 * 9
    assert set(Graph.pools) == pools
