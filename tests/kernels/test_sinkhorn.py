"""Runs on a GPU if there is one, and otherwise in Triton's interpreter."""

import pytest
import torch

from posdiff.nn.hardware import default_device
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.sinkhorn import symmetric_sinkhorn
from posdiff_kernels.seam_scores import IMPOSSIBLE

DEVICE = default_device()


@pytest.mark.parametrize(
    ("keep", "rounds", "sides_of_a_program"), [(16, 4, 160), (48, 1, 160), (3, 2, 160), (48, 3, 64)]
)
@pytest.mark.parametrize("warm", [False, True])
def test_kernel_matches_its_twin_in_fp64_with_gradients(monkeypatch, keep, rounds, sides_of_a_program, warm):
    monkeypatch.setattr("posdiff_kernels.sinkhorn._SIDES_OF_A_PROGRAM", sides_of_a_program)
    packing = Packing((40, 1, 7), DEVICE)
    spans = zip(packing.offsets, packing.sizes, strict=False)
    mates = torch.cat([4 * first + torch.randint(4 * size, (4 * size, keep)) for first, size in spans]).to(DEVICE)
    logits, start, log_open = 5 * torch.randn(mates.shape), 3 * torch.randn(len(mates)), torch.rand(3).to(DEVICE)
    logits[3, 0], logits[5], logits[160:164, 1:], start[7], start[170] = 70, -80, IMPOSSIBLE, -70, 65  # past each limit
    inputs = [x.to(DEVICE).requires_grad_() for x in (logits, start)[: 1 + warm]]
    upstream, results = [torch.randn(shape).to(DEVICE) for shape in (mates.shape, len(mates), len(mates))], []
    for backend, dtype in (("triton", torch.float32), ("torch", torch.float64)):
        own_logits, *own_start = (x.to(dtype) for x in inputs)
        found = symmetric_sinkhorn(own_logits, mates, log_open.to(dtype), packing, backend, rounds, *own_start)
        found = [part.float() for part in found]
        results.append([*found, *torch.autograd.grad(found, inputs, upstream)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_it_converges_to_symmetric_chances_and_fills_the_dustbin(backend):
    scores = torch.randn(24, 24, device=DEVICE)
    mates, log_open = (
        torch.arange(24, device=DEVICE).expand(24, -1).contiguous(),
        torch.full((1,), 10.0, device=DEVICE).log(),
    )
    matching = symmetric_sinkhorn(scores + scores.T, mates, log_open, Packing([6], DEVICE), backend, rounds=40)
    chances, open_chances = matching.log_mate.exp(), matching.log_open.exp()
    torch.testing.assert_close(chances, chances.T, atol=1e-3, rtol=0)
    torch.testing.assert_close(chances.sum(1) + open_chances, torch.ones_like(open_chances))
    assert open_chances.sum().item() == pytest.approx(10, abs=0.01)
