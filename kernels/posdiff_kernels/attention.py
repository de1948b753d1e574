"""Fused attention within packed sets: gelu(softmax(q k / sqrt(d)) v + skip), forward and backward.

Tensors are [total, heads, size] with any row stride, so slices of one projection need no copy. No
edge list and no N x N matrix is stored: the backward pass recomputes scores from one log-sum-exp
per row.
"""

from typing import Any

import torch
from torch import Tensor

from posdiff_kernels import launch
from posdiff_kernels.attention_kernels import backward_kernel, forward_kernel, unfuse_kernel
from posdiff_kernels.tiling import TILE_ROWS, TILE_THREADS, Chunks, Launch


def _constants(q: Tensor, v: Tensor, backward: bool) -> dict[str, Any]:
    shape = Launch.choose(launch.target.capability(q), q.dtype, max(q.shape[2], v.shape[2]), backward)
    exact = q.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
    constants = {
        "HEADS": q.shape[1],
        "SCALE": q.shape[2] ** -0.5,
        "ROWS": TILE_ROWS,
        "BLOCK": shape.block,
        "PRECISION": "tf32x3" if exact else "tf32",
        **TILE_THREADS,
        "num_stages": shape.num_stages,
    }
    for name, size in (("D", q.shape[2]), ("V", v.shape[2])):
        width, count, tail = Chunks.of(size, shape.widest_chunk)
        constants |= {name: size, f"{name}_WIDTH": width, f"{name}_COUNT": count, f"{name}_TAIL": tail}
    return constants


def _forward_outputs(v: Tensor, save: bool) -> tuple[Tensor, Tensor, Tensor]:
    saved_rows = len(v) if save else 0
    log_sums = v.new_empty(saved_rows, v.shape[1], dtype=torch.float32)
    return v.new_empty(v.shape), v.new_empty(saved_rows, *v.shape[1:]), log_sums


def _accumulator(like: Tensor, chunks: int) -> Tensor:
    """With several chunks, sums grow in memory, and need fp32 there."""
    return like.new_empty(like.shape, dtype=torch.float32 if chunks > 1 else like.dtype)


@torch.library.custom_op("posdiff::attention", mutates_args=())
def _attention(
    q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, tiles: Tensor, set_of: Tensor, gelu: bool, save: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    q, k, v, added = map(_with_dense_rows, (q, k, v, v if skip is None else skip))
    outputs = _forward_outputs(v, save)
    constants = _constants(q, v, backward=False)
    scratch = _accumulator(v if constants["V_COUNT"] > 1 else v[:1], constants["V_COUNT"])
    inputs = (q, k, v, added)
    launch.target.run(
        forward_kernel, (len(tiles), q.shape[1]),
        *inputs, *outputs, scratch, tiles, set_of, *(tensor.stride(0) for tensor in inputs),
        SKIP=skip is not None, GELU=gelu, SAVE=save, **constants,
    )  # fmt: skip
    return outputs


@torch.library.custom_op("posdiff::attention_backward", mutates_args=())
def _attention_backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, mixed: Tensor, log_sums: Tensor,
    tiles: Tensor, set_of: Tensor, gelu: bool,
) -> list[Tensor]:  # fmt: skip
    d_mixed, deltas, grid = torch.empty_like(mixed), torch.empty_like(log_sums), (len(tiles), q.shape[1])
    q, k, v, added = map(_with_dense_rows, (q, k, v, v if skip is None else skip))
    launch.target.run(
        unfuse_kernel, grid, d_out.contiguous(), mixed, added, d_mixed, deltas, tiles, set_of, added.stride(0),
        HEADS=q.shape[1], ROWS=TILE_ROWS, V=v.shape[2], SKIP=skip is not None, GELU=gelu,
    )  # fmt: skip
    constants = _constants(q, v, backward=True)
    d_q, d_k = _accumulator(q, constants["D_COUNT"]), _accumulator(k, constants["D_COUNT"])
    d_v = _accumulator(v, constants["V_COUNT"])
    for name, d_resident in (("q", d_q), ("kv", d_k)):
        launch.target.run(
            backward_kernel, grid,
            q, k, v, d_mixed, log_sums, deltas, d_resident, d_v, tiles, set_of, q.stride(0), k.stride(0), v.stride(0),
            OF=name, **constants,
        )  # fmt: skip
    return [gradient.to(q.dtype) for gradient in (d_q, d_k, d_v, d_mixed)]


def _with_dense_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor[0].is_contiguous() else tensor.contiguous()


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    q, k, v, skip, tiles, set_of, ctx.gelu, _ = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(q, k, v, skip, *output[1:], tiles, set_of)


def _differentiate(ctx: Any, d_out: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    d_q, d_k, d_v, d_skip = _attention_backward(d_out, *saved, ctx.gelu)
    return d_q, d_k, d_v, None if saved[3] is None else d_skip, None, None, None, None


_attention.register_fake(lambda q, k, v, skip, tiles, set_of, gelu, save: _forward_outputs(v, save))
_attention_backward.register_fake(lambda d_out, q, k, v, *_: [x.new_empty(x.shape) for x in (q, k, v, v)])
_attention.register_autograd(_differentiate, setup_context=_save)


def attention(
    q: Tensor, k: Tensor, v: Tensor, tiles: Tensor, set_of: Tensor, skip: Tensor | None = None, gelu: bool = False
) -> Tensor:
    """`tiles` is `tile_table(sizes)` on the device, and `set_of` the int64 index of each row's set."""
    tensors = [q, k, v] if skip is None else [q, k, v, skip]
    if q.dim() != 3 or q.shape != k.shape or v.shape[:2] != q.shape[:2] or tensors[-1].shape != v.shape:
        raise ValueError(f"attention needs matching [total, heads, size] tensors, not {[x.shape for x in tensors]}")
    if len(set_of) != len(q) or any(tensor.dtype != q.dtype for tensor in tensors):
        raise ValueError("attention needs tensors of one dtype, with a row for each element of the packing")
    save = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return _attention(q, k, v, skip, tiles, set_of, gelu, save)[0]
