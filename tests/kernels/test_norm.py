"""Runs on a GPU if there is one, and otherwise in Triton's interpreter."""

import pytest
import torch

from posdiff.nn import ops
from posdiff.nn.hardware import default_device
from posdiff.nn.ops.linear import Linear


@pytest.mark.parametrize("size", [32, 320, 2048])
@pytest.mark.parametrize("adds", [False, True])
def test_the_kernel_matches_its_twin_with_gradients(size, adds):
    x, update, *upstream = (3 + torch.randn(37, size, device=default_device()) for _ in range(4))
    inputs, both = [one.requires_grad_() for one in (x, update)[: 1 + adds]], []
    for backend in ("triton", "torch"):
        results = ops.add_and_norm(x, update if adds else None, backend)
        both.append([*results, *torch.autograd.grad(results, inputs, upstream)])
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("outputs", [5, 90])
def test_a_linear_layer_on_the_cpu_is_torchs(outputs):
    layer, x, both = Linear(20, outputs, "auto"), torch.randn(33, 20, requires_grad=True), []
    for layer.backend in ("auto", "torch"):
        both.append([out := layer(x), *torch.autograd.grad(out.square().sum(), [x, *layer.parameters()])])
    assert type(both[0][0].grad_fn) is not type(both[1][0].grad_fn)
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)
