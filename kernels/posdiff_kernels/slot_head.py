"""The slot head over packed sets, forward and backward, with no N x N matrix of its own.

    L[s, e]      = query[s] . key[e] + bias[s, e], where the labels of s and e are equal
    u[i][s]      = -log sum_e exp(L[s, e] + v[i][e]),  with v[0] = 0
    v[i + 1][e]  = -log sum_s exp(L[s, e] + u[i][s])
    belief[s, e] = exp(L[s, e] + u[s] + v[e]),  with the last u and v
    loss[s]      = -log sum of belief[s, e] over the e whose look is the wanted one
    mixed[s]     = sum_e belief[s, e] values[e]

Each line is a pass like attention's, which makes L again tile by tile. This file has the algebra that joins the passes.
slot_head_kernels.py has them in Triton, and slot_head_blocks.py for a CPU.
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Problem(NamedTuple):
    """A set has as many elements as slots, in the same rows. Rows outside every span are left as zeros."""

    query: Tensor  # [rows, size]
    key: Tensor  # [rows, size]
    bias: Tensor | None  # [rows, largest]: a slot's row, by the elements of its set
    spans: Tensor  # [sets, 2]: the first row of each, and its size
    labels: Tensor  # [2, rows]: of slots and of elements. A fixed slot shares its label only with its element.
    looks: Tensor | None  # [2, rows]: that which each slot wants, and each element's
    largest: int


class Loss(NamedTuple):
    """For the backward pass: d_L[s, e] = -upstream[s] exp(L[s, e] + dual[s] + v[e]) where the looks are equal."""

    dual: Tensor
    upstream: Tensor


class Passes(Protocol):
    def forward(self, x: Problem, us: Tensor, vs: Tensor, values: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        """Fills the duals [rounds + 1, rows]. Returns loss + u, and `mixed`."""

    def to_elements(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, d_v: Tensor, d_mixed: Tensor | None
    ) -> Tensor | None:
        """Adds the loss's part to `d_v`, and returns belief^T d_mixed."""

    def undo_rounds(self, x: Problem, us: Tensor, vs: Tensor, d_us: Tensor, d_vs: Tensor) -> None:
        """From the last rows of `d_us` and `d_vs`, for i down to 1:

        d_v[i] -= exp(L + u[i] + v[i])^T d_u[i];  d_u[i - 1] = -exp(L + u[i - 1] + v[i]) d_v[i]
        """

    def gradients(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, left: Tensor, right: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Of query, key and bias, from d_L = belief * (left right^T) and the loss's part."""


class _SlotHead(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, rounds: int, values: Tensor | None, *parts: Any) -> tuple[Any, ...]:
        x = Problem(*parts)
        us, vs = x.query.new_zeros(2, rounds + 1, len(x.query))
        loss_dual, mixed = passes.forward(x, us, vs, values)
        ctx.passes, ctx.largest = passes, x.largest
        ctx.save_for_backward(us, vs, loss_dual, values, mixed, *x[:-1])
        return us[-1], vs[-1], None if loss_dual is None else loss_dual - us[-1], mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_u: Tensor, d_v: Tensor, d_loss: Tensor, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        us, vs, loss_dual, values, mixed, *parts = ctx.saved_tensors
        x, passes, u, v = Problem._make([*parts, ctx.largest]), ctx.passes, us[-1], vs[-1]
        d_us, d_vs = us.new_zeros(2, *us.shape)
        loss = None if loss_dual is None else Loss(loss_dual, d_loss.contiguous())
        d_us[-1], d_vs[-1] = d_u if loss is None else d_u - d_loss, d_v
        d_values = passes.to_elements(x, u, v, loss, d_vs[-1], None if values is None else d_mixed.contiguous())
        if values is not None:
            d_us[-1] += (d_mixed * mixed).sum(1)
            d_vs[-1] += (d_values * values).sum(1)
        passes.undo_rounds(x, us, vs, d_us, d_vs)

        # Each round's weights are the belief with its rows and columns scaled, so their gradients are of low rank.
        rows, columns = (us - u).exp(), (vs - v).exp()
        left, right = torch.cat([-d_us * rows, rows[:-1]]).T, torch.cat([columns, -(d_vs * columns)[1:]]).T
        if values is not None:
            left, right = torch.cat([d_mixed, left], 1), torch.cat([values, right], 1)
        gradients = passes.gradients(x, u, v, loss, left.contiguous(), right.contiguous())
        return None, None, d_values, *gradients, None, None, None, None


def slot_head(passes: Passes, x: Problem, rounds: int, values: Tensor | None) -> tuple[Any, ...]:
    """u, v, the loss if there are looks, and `mixed` if there are `values` [rows, width]."""
    floats = [one for one in (x.query, x.key, x.bias, values) if one is not None]
    if x.query.shape != x.key.shape or any(one.dtype != torch.float32 or len(one) != len(x.key) for one in floats):
        raise ValueError("the slot head needs fp32 tensors with a row for each slot, and queries shaped like its keys")
    if x.bias is not None and x.bias.shape[1] != x.largest:
        raise ValueError("the slot head needs a bias as wide as its largest set")
    dense = (one.contiguous() if isinstance(one, Tensor) else one for one in (values, *x))
    return _SlotHead.apply(passes, rounds, *dense)
