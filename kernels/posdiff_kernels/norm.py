"""A residual sum and its layer norm in one pass, forward and backward. The norm has no gain or bias.

total = x + update;  out = (total - mean) / spread, in the dtype that the next product wants
d_total += (d_out - mean(d_out) - out mean(d_out out)) / spread
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from posdiff_kernels import launch
from posdiff_kernels.rows import load, store

EPSILON = tl.constexpr(1e-5)
SHAPE = {"VALUES": 4096, "num_warps": 8}  # of a program


@triton.jit
def _normalised(total: tl.tensor, SIZE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Also the inverse spread."""
    centred = tl.where(tl.arange(0, total.shape[1])[None, :] < SIZE, total - tl.sum(total, 1)[:, None] / SIZE, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1) / SIZE + EPSILON)[:, None]
    return centred * scale, scale


@triton.jit(do_not_specialize=["count"])
def norm_kernel(
    x: tl.tensor, update: tl.tensor, total: tl.tensor, out: tl.tensor, count: int,
    ADD: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    at, live = rows * SIZE, rows < count
    summed = load(x + at, live, 0, PADDED, SIZE).to(tl.float32)
    if ADD:
        summed += load(update + at, live, 0, PADDED, SIZE).to(tl.float32)
        store(total + at, live, 0, summed, SIZE)
    store(out + at, live, 0, _normalised(summed, SIZE)[0], SIZE)


@triton.jit(do_not_specialize=["count"])
def norm_backward_kernel(
    total: tl.tensor, d_total: tl.tensor, d_out: tl.tensor, d_x: tl.tensor, d_update: tl.tensor, count: int,
    ADD: tl.constexpr, SIZE: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    at, live = rows * SIZE, rows < count
    out, scale = _normalised(load(total + at, live, 0, PADDED, SIZE).to(tl.float32), SIZE)
    upstream = load(d_out + at, live, 0, PADDED, SIZE).to(tl.float32)
    gradient = scale * (upstream - (tl.sum(upstream, 1)[:, None] + out * tl.sum(upstream * out, 1)[:, None]) / SIZE)
    gradient += load(d_total + at, live, 0, PADDED, SIZE).to(tl.float32)
    store(d_x + at, live, 0, gradient, SIZE)
    if ADD:
        store(d_update + at, live, 0, gradient, SIZE)


def _run(kernel: Any, adds: bool, *tensors: Tensor) -> None:
    (count, size), padded = tensors[0].shape, triton.next_power_of_2(tensors[0].shape[1])
    rows = max(1, SHAPE["VALUES"] // padded)
    constants = {"ADD": adds, "SIZE": size, "PADDED": padded, "ROWS": rows, "num_warps": SHAPE["num_warps"]}
    launch.target.run(kernel, (triton.cdiv(count, rows),), *tensors, count, **constants)


class _AddAndNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, update: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        total, out = x.view_as(x) if update is None else x.new_empty(x.shape), x.new_empty(x.shape, dtype=dtype)
        _run(norm_kernel, update is not None, x, x if update is None else update, total, out)
        ctx.update_dtype = None if update is None else update.dtype
        ctx.save_for_backward(total)
        return total, out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor, d_out: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (total,), adds = ctx.saved_tensors, ctx.update_dtype is not None
        d_x = total.new_empty(total.shape)
        d_update = total.new_empty(total.shape, dtype=ctx.update_dtype) if adds else d_x
        _run(norm_backward_kernel, adds, total, d_total.contiguous(), d_out.contiguous(), d_x, d_update)
        return d_x, d_update if adds else None, None


def add_and_norm(x: Tensor, update: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """`total` and `out`, of [rows, size] tensors."""
    if x.dim() != 2 or (update is not None and update.shape != x.shape):
        raise ValueError("a fused norm needs tensors of one shape, [rows, size]")
    return _AddAndNorm.apply(x.contiguous(), None if update is None else update.contiguous(), dtype)
