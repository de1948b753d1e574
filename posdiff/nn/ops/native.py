"""When C++ can take a tensor, and its attention."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from posdiff.nn.ops.backends import twins_only
from posdiff.nn.ragged import Packing

# The Triton kernels and their benchmarks also run from a checkout that was never built.
BUILT = find_spec("posdiff_kernels._C") is not None


def can_take(*operands: Tensor) -> bool:
    """Whether C++ can work on these at all."""
    return BUILT and not torch.compiler.is_compiling() and all(x.is_cpu and x.dtype == torch.float32 for x in operands)


def can_attend(*operands: Tensor) -> bool:
    if not BUILT or torch.compiler.is_compiling() or twins_only.get():
        return False
    from posdiff_kernels import _C

    in_bf16 = _C.HAS_BF16 and all(x.is_cpu and x.dtype == torch.bfloat16 and x.shape[2] % 2 == 0 for x in operands)
    return (in_bf16 or can_take(*operands)) and all(x.stride(2) == 1 for x in operands)


def attend(q: Tensor, k: Tensor, v: Tensor, packing: Packing) -> Tensor:
    return _Attention.apply(q, k, v, packing.offsets)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, offsets: tuple[int, ...]) -> Tensor:
        from posdiff_kernels import _C

        out, log_sums, ctx.offsets = v.new_empty(v.shape), v.new_empty(v.shape[:2], dtype=torch.float32), offsets
        _C.attend(_arrays(q, k, v, out), log_sums.numpy(), offsets, None, torch.get_num_threads())
        ctx.save_for_backward(q, k, v, out, log_sums)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from posdiff_kernels import _C

        *operands, log_sums = ctx.saved_tensors
        gradients = [x.new_empty(x.shape) for x in operands[:3]]
        filled = _arrays(*gradients, d_out.contiguous())
        _C.attend(_arrays(*operands), log_sums.numpy(), ctx.offsets, filled, torch.get_num_threads())
        return *gradients, None


def _arrays(*tensors: Tensor) -> list[Any]:
    return [(x.detach().view(torch.int16) if x.dtype == torch.bfloat16 else x.detach()).numpy() for x in tensors]
