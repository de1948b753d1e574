"""A linear layer on rows, whose products in fp32 on a CPU are oneDNN's."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from posdiff.core.backend import Backend
from posdiff.nn.ops import native
from posdiff.nn.ops.backends import twins_only
from posdiff_kernels.linear import product


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, backend: Backend) -> None:
        super().__init__(inputs, outputs)
        self.backend = backend

    def forward(self, x: Tensor) -> Tensor:
        if self.backend != "auto" or not native.can_take(x) or torch.is_autocast_enabled("cpu") or twins_only.get():
            return super().forward(x)
        return _Linear.apply(x, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        # The first operand of a product is copied if it is transposed, so that is the narrower.
        d_weight = product(upstream.T, x.T) if len(weight) <= x.shape[1] else product(x.T, upstream.T).T
        return product(upstream, weight.T), d_weight, upstream.sum(0)
