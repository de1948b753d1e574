"""Sends each operation to Triton, to C++ or to its PyTorch twin."""

import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, Literal

import torch
from torch import Tensor, nn

from posdiff.errors import InputError
from posdiff.ops import native, reference
from posdiff.ops.trial import objection
from posdiff.packing import Packing
from posdiff_kernels.tiling import TILE_ROWS, tile_table

# "pyg" replaces whole layers of the published denoiser, and leaves the rest to PyTorch.
Backend = Literal["auto", "triton", "torch", "pyg"]

_TRIAL_SIZES = (5, 5, 1, 36, 64, 100, 144)


def attend(
    q: Tensor, k: Tensor, v: Tensor, packing: Packing, backend: Backend, skip: Tensor | None = None, gelu: bool = False
) -> Tensor:
    """Attention within each set, plus `skip`, then GELU if asked. Tensors are [total, heads, size]."""
    if backend == "auto" and native.can_attend(q, k, v):
        return reference.finish(native.attend(q, k, v, packing), skip, gelu)
    fused = _fuses_attention(backend, q.device, q.dtype, q.shape[1], q.shape[2], v.shape[2], skip is not None, gelu)
    return (_triton_attend if fused else reference.attend)(q, k, v, packing, skip, gelu)


def ddim_step(backend: Backend, x_t: Tensor, *arguments: Any) -> Tensor:
    """Takes the arguments of `reference.ddim_step`."""
    fused = _wants_triton(backend, x_t.device) and (backend == "triton" or _ddim_passes(x_t.device))
    return (_triton_ddim_step if fused else reference.ddim_step)(x_t, *arguments)


def adapt_backbone(network: nn.Module, backend: Backend) -> None:
    if backend == "auto" and native.BUILT:
        from posdiff.ops.backbone import use_native_layers

        use_native_layers(network)


def chosen_backend(device: torch.device) -> str:
    """What "auto" comes to for the published denoiser's inner layers."""
    return "triton" if _fuses_attention("auto", device, torch.float32, 8, 32, 32, True, True) else "torch"


def _wants_triton(backend: Backend, device: torch.device) -> bool:
    if backend == "auto":
        return device.type == "cuda"
    if backend == "triton" and find_spec("triton") is None:
        raise InputError("the backend 'triton' needs Triton, which is not installed; use 'auto'")
    if backend == "triton" and device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"the backend 'triton' needs a CUDA device, and this runs on the {device.type}; use 'auto'")
    return backend == "triton"


@torch.compiler.assume_constant_result
def _fuses_attention(backend: Backend, device: torch.device, dtype: torch.dtype, *form: int) -> bool:
    if not _wants_triton(backend, device):
        return False
    if device.type == "cpu" and dtype == torch.bfloat16:
        raise InputError("Triton's interpreter gets bf16 wrong; set train.precision=fp32")
    return backend == "triton" or _attention_passes(device, dtype, *form)


def _triton_attend(q: Tensor, k: Tensor, v: Tensor, packing: Packing, skip: Tensor | None, gelu: bool) -> Tensor:
    from posdiff_kernels.attention import attention

    return attention(q, k, v, _tiles(packing), packing.set_of, skip, gelu)


def _tiles(packing: Packing) -> Tensor:
    if TILE_ROWS not in packing.tile_tables:
        packing.tile_tables[TILE_ROWS] = packing.tensor(tile_table(packing.sizes))
    return packing.tile_tables[TILE_ROWS]


def _triton_ddim_step(*arguments: Any) -> Tensor:
    from posdiff_kernels.ddim import ddim_step

    return ddim_step(*arguments)


def _passes(name: str, attempt: Callable[..., Any], kernel: Any, twin: Any, device: torch.device) -> bool:
    reason = objection(partial(attempt, kernel), partial(attempt, twin), device)
    if reason:
        warnings.warn(f"not using the Triton {name} kernel on {device}, because {reason}", stacklevel=2)
    return reason is None


@cache
def _attention_passes(
    device: torch.device, dtype: torch.dtype, heads: int, head_size: int, value_size: int, skip: bool, gelu: bool
) -> bool:
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        packing, generator = Packing(_TRIAL_SIZES, device), torch.Generator().manual_seed(0)
        q, k, v, added, upstream = (
            torch.randn(packing.total, heads, size, generator=generator).to(device, dtype).requires_grad_()
            for size in (head_size, head_size, value_size, value_size, value_size)
        )

        def attempt(function: Callable[..., Tensor]) -> list[Tensor]:
            out = function(q, k, v, packing, added if skip else None, gelu)
            return [out.detach(), *torch.autograd.grad(out, (q, k, v, added) if skip else (q, k, v), upstream)]

        return _passes("attention", attempt, _triton_attend, reference.attend, device)


@cache
def _ddim_passes(device: torch.device) -> bool:
    packing, generator = Packing(_TRIAL_SIZES, device), torch.Generator().manual_seed(0)
    x_t, prediction, noise = torch.randn(3, packing.total, 2, generator=generator).to(device)
    t, alpha_bars = torch.arange(len(packing), device=device), torch.linspace(0.9, 0.1, len(packing), device=device)

    def attempt(function: Callable[..., Tensor]) -> list[Tensor]:
        return [
            function(x_t, prediction, alpha_bars, t, t - 1, packing.set_of, flag, 0.5, noise) for flag in (False, True)
        ]

    return _passes("DDIM", attempt, _triton_ddim_step, reference.ddim_step, device)
