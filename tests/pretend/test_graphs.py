"""Rounded shapes, the kernels and the graphs leave slot diffusion as it is on the CPU."""

import copy

import numpy as np
import pytest
import torch

from posdiff.config.loading import load_run_config
from posdiff.nn.batch import collate
from posdiff.slots import method
from posdiff.slots.belief import empty
from posdiff.training.graphs import use_graphs
from pretend_cuda import GPU
from support import TINY_SLOTS, puzzle

# The first two round to the same shapes.
BATCHES = [
    [("3x3", 8), ("2x5", 9), ("1x2", 8), ("2x2", 8), ("1x3", 8)],
    [("2x5", 10), ("2x4", 8), ("2x2", 8), ("1x4", 8), ("1x1", 8), ("1x1", 8)],
    [("2x3", 8)],
]


@pytest.fixture
def models(monkeypatch):
    """Noise is left out, as its draws follow the rounded shapes."""
    monkeypatch.setattr(method, "noisy_state", lambda answer, board, _: (empty(board), 0 * board.extent[..., 0] + 1))
    model = load_run_config([*TINY_SLOTS, "method={layers: 1, steps: 3, precision: fp32, decoder: refine}"]).build()
    return model, copy.deepcopy(model).cuda()


def test_training_replays_graphs_and_adds_up_the_cpus_gradients(models):
    use_graphs(models[1])
    results, launches = [], []
    for model in models:
        losses = []
        for shapes in BATCHES:
            with GPU.counting() as tally:
                losses.append(model(*collate([puzzle(*shape) for shape in shapes], model.device)))
                losses[-1].backward()
            launches.append(tally.launches)
        results.append([torch.stack(losses).cpu(), *(one.grad.cpu() for one in model.parameters())])
    for expected, found in zip(*results, strict=True):
        torch.testing.assert_close(found, expected, atol=1e-4 + 2e-3 * expected.abs().max().item(), rtol=0)
    assert launches[-2]["graph replay"] == 6  # the border encoder and two passes, forward and backward
    assert "Triton dual_kernel" in launches[-3]
    assert "Triton dual_kernel" not in launches[-2]


def test_a_graph_that_replays_wrongly_is_dropped(models, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda _: None)
    use_graphs(models[1])
    with pytest.warns(UserWarning, match="a replay disagrees"):
        found, expected = (model(*collate([puzzle("2x2", 8)], model.device)).item() for model in models)
    assert found == pytest.approx(expected, rel=1e-3)


def test_sampling_gives_the_cpus_solutions(models):
    sets = [puzzle(*shape).given for shape in BATCHES[0]]
    for expected, found in zip(*(model.eval().solve(model.pack(sets)) for model in models), strict=True):
        np.testing.assert_array_equal(found.path, expected.path)
        np.testing.assert_allclose(found.confidence, expected.confidence, atol=2e-3)
