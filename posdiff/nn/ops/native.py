"""When C++ can take a tensor, and its attention: for solving on the CPU, with no backward pass."""

from importlib.util import find_spec

import torch
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.nn.ragged import Packing

# The Triton kernels and their benchmarks also run from a checkout that was never built.
BUILT = find_spec("posdiff_kernels._C") is not None


def can_take(*operands: Tensor) -> bool:
    """Whether C++ can work on these at all."""
    return BUILT and not torch.compiler.is_compiling() and all(x.is_cpu and x.dtype == torch.float32 for x in operands)


def can_attend(*operands: Tensor) -> bool:
    return not torch.is_grad_enabled() and can_take(*operands) and all(x.stride(-1) == 1 for x in operands)


def attend(q: Tensor, k: Tensor, v: Tensor, packing: Packing) -> Tensor:
    from posdiff_kernels import _C

    out = v.new_empty(v.shape)
    _C.attend(q.numpy(), k.numpy(), v.numpy(), packing.offsets, out.numpy(), torch.get_num_threads())
    return out


def adapt_backbone(network: nn.Module, backend: Backend) -> None:
    if backend == "auto" and BUILT:
        from posdiff.nn.ops.native_layers import with_native_layers

        with_native_layers(network)
