"""A residual sum, and its layer norm."""

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.hardware import compute_dtype
from posdiff.nn.ops.backends import uses_triton, with_gradients


def add_and_norm(x: Tensor, update: Tensor | None, backend: Backend) -> tuple[Tensor, Tensor]:
    """x + update, and that normalised with no gain or bias. All are [rows, size]."""
    if not torch.compiler.is_compiling():  # the compiler fuses these itself
        dtype = compute_dtype(x.device)
        if uses_triton(backend, x.device, _self_test, x.shape[1], x.dtype, dtype, update is not None):
            from posdiff_kernels.norm import add_and_norm

            return add_and_norm(x, update, dtype)
    total = x if update is None else x + update
    return total, F.layer_norm(total, total.shape[1:])


def _self_test(
    backend: Backend, device: torch.device, size: int, of_x: torch.dtype, of_update: torch.dtype, adds: bool
) -> list[Tensor]:
    drawn = torch.randn(2, 9, size, generator=torch.Generator().manual_seed(0))
    x, update = (one.to(device, dtype).requires_grad_() for one, dtype in zip(drawn, (of_x, of_update), strict=True))
    with torch.autocast(device.type, torch.bfloat16, enabled=of_update == torch.bfloat16):
        results = add_and_norm(x, update if adds else None, backend)
    return [one.to(of_update) for one in with_gradients(results, (x, update) if adds else (x,))]
