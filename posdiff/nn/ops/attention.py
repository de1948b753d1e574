"""Attention within packed sets."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.nn.ops import native
from posdiff.nn.ops.backends import SELF_TEST_SIZES, uses_triton, with_gradients
from posdiff.nn.ragged import Packing
from posdiff_kernels.tiling import padded_tile_table, tile_table

_SMALLEST_IN_BF16 = 64
_LARGEST_UNFUSED = 1024


class Tiles(NamedTuple):
    """A packing as the kernel reads it. Unlike a `Packing`, it can be the input of a CUDA graph."""

    table: Tensor
    set_of: Tensor


def for_graphs(packing: Packing, backend: Backend, dtype: torch.dtype, heads: int, head_size: int) -> Packing | Tiles:
    """Tiles whose shapes follow from the counts of rows and of sets, if the kernel is to run."""
    if not _fuses(backend, packing.device, dtype, heads, head_size, head_size, False, False):
        return packing
    return Tiles(packing.table(padded_tile_table), packing.set_of)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    packing: Packing | Tiles,
    backend: Backend,
    skip: Tensor | None = None,
    gelu: bool = False,
) -> Tensor:
    """Attention within each set, plus `skip`, then GELU if asked. Tensors are [total, heads, size]."""
    form = backend, q.device, q.dtype, q.shape[1], q.shape[2], v.shape[2], skip is not None, gelu
    if torch.compiler.is_compiling():
        from posdiff.nn.ops.compiling import at_compile_time

        fuses = at_compile_time(_fuses, *form)
    else:
        fuses = _fuses(*form)
    if fuses or isinstance(packing, Tiles):
        from posdiff_kernels.attention import attention

        table = packing.table if isinstance(packing, Tiles) else packing.table(tile_table)
        return attention(q, k, v, table, packing.set_of, skip, gelu)
    out = (native.attend if backend == "auto" and native.can_attend(q, k, v) else _twin)(q, k, v, packing)
    if skip is not None:
        out = out + skip
    return F.gelu(out) if gelu else out


def chosen_backend(device: torch.device) -> str:
    """What "auto" comes to for the published denoiser's inner layers."""
    return "triton" if _fuses("auto", device, torch.float32, 8, 32, 32, True, True) else "torch"


def _fuses(backend: Backend, device: torch.device, dtype: torch.dtype, *form: int) -> bool:
    fuses = uses_triton(backend, device, _self_test, dtype, *form)
    if fuses and device.type == "cpu" and dtype == torch.bfloat16:
        raise InputError("Triton's interpreter gets bf16 wrong; set train.precision=fp32")
    return fuses


def _self_test(
    backend: Backend,
    device: torch.device,
    dtype: torch.dtype,
    heads: int,
    head_size: int,
    value_size: int,
    skip: bool,
    gelu: bool,
) -> list[Tensor]:
    packing, generator = Packing(SELF_TEST_SIZES, device), torch.Generator().manual_seed(0)
    q, k, v, added = (
        torch.randn(packing.total, heads, size, generator=generator).to(device, dtype).requires_grad_()
        for size in (head_size, head_size, value_size, value_size)
    )
    out = attend(q, k, v, packing, backend, added if skip else None, gelu)
    return with_gradients([out], (q, k, v, added) if skip else (q, k, v))


def _twin(q: Tensor, k: Tensor, v: Tensor, packing: Packing) -> Tensor:
    """One dense call for each distinct size, with no padding and no mask."""
    if packing.by_size is None:
        return packing.map_runs(_attend_dense, q, k, v)
    ordered, there, back = packing.by_size
    return ordered.map_runs(_attend_dense, *(x.index_select(0, there) for x in (q, k, v))).index_select(0, back)


def _attend_dense(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    if q.is_cuda:
        return _fused(q, k, v)
    # On the CPU, torch's fused attention is slow in bf16, and needs equal head sizes.
    size, dtype = q.shape[1], q.dtype
    if size <= _LARGEST_UNFUSED and (q.shape != v.shape or (dtype != torch.float32 and size >= _SMALLEST_IN_BF16)):
        return _unfused(q, k, v)
    with torch.autocast("cpu", enabled=False):
        wide = torch.promote_types(dtype, torch.float32)
        return _fused(q.to(wide), k.to(wide), v.to(wide)).to(dtype)


def _fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)


def _unfused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Several sets go head by head, since one batch over sets and heads would copy every operand."""
    looped = int(len(q) > 1)
    scale, unused = q.shape[3] ** -0.5, q.new_empty(())
    operands = zip(*(x.transpose(1, 2).unbind(looped) for x in (q, k, v)), strict=True)
    parts = [torch.baddbmm(unused, q, k.mT, beta=0, alpha=scale).softmax(2) @ v for q, k, v in operands]
    return torch.stack(parts, looped).transpose(1, 2)
