"""Fused attention within packed sets: gelu(softmax(q k / sqrt(d)) v + skip), forward and backward.

Tensors are [total, heads, size] with any row stride, so slices of one projection need no copy. No
edge list and no N x N matrix is stored: the backward pass recomputes scores from one log-sum-exp
per row. A program owns one tile of rows, one head and one chunk of output columns (see tiling.py).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from posdiff_kernels.launch import Launcher, launch_on_device
from posdiff_kernels.tiling import TILE_ROWS, Chunks, Launch

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _load(rows: tl.tensor, live: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, SIZE: tl.constexpr) -> tl.tensor:
    columns = start + tl.arange(0, WIDTH)
    return tl.load(rows[:, None] + columns[None, :], live[:, None] & (columns < SIZE)[None, :], other=0.0)


@triton.jit
def _store(
    rows: tl.tensor, live: tl.tensor, start: tl.tensor, value: tl.tensor, WIDTH: tl.constexpr, SIZE: tl.constexpr
) -> None:
    columns = start + tl.arange(0, WIDTH)
    tl.store(rows[:, None] + columns[None, :], value, live[:, None] & (columns < SIZE)[None, :])


@triton.jit
def _products(
    a: tl.tensor, a_live: tl.tensor, b: tl.tensor, b_live: tl.tensor,
    SIZE: tl.constexpr, WIDTH: tl.constexpr, COUNT: tl.constexpr, TAIL: tl.constexpr, PRECISION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The dot product of every row of a with every row of b."""
    total = tl.zeros([a.shape[0], b.shape[0]], tl.float32)
    for chunk in range(COUNT):
        left, right = _load(a, a_live, chunk * WIDTH, WIDTH, SIZE), _load(b, b_live, chunk * WIDTH, WIDTH, SIZE)
        total = tl.dot(left, tl.trans(right), total, input_precision=PRECISION)
    if TAIL > 0:
        a_tail, b_tail = _load(a, a_live, COUNT * WIDTH, TAIL, SIZE), _load(b, b_live, COUNT * WIDTH, TAIL, SIZE)
        total = tl.dot(a_tail, tl.trans(b_tail), total, input_precision=PRECISION)
    return total


@triton.jit
def _mix(
    total: tl.tensor, weights: tl.tensor, rows: tl.tensor, live: tl.tensor, start: tl.tensor,
    SIZE: tl.constexpr, PRECISION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    values = _load(rows, live, start, total.shape[1], SIZE)
    return tl.dot(weights.to(values.dtype), values, total, input_precision=PRECISION)


@triton.jit
def _tile(tiles: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    entry = tiles + 4 * tl.program_id(0)
    rows = tl.load(entry) + tl.arange(0, ROWS)
    return rows.to(tl.int64), rows < tl.load(entry + 1), tl.load(entry + 2), tl.load(entry + 3)


@triton.jit
def _normal_cdf(x: tl.tensor) -> tl.tensor:
    return 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)


@triton.jit
def _finish(
    attended: tl.tensor, at: tl.tensor, live: tl.tensor, start: tl.tensor, skip_rows: tl.tensor, out: tl.tensor,
    mixed: tl.tensor, SIZE: tl.constexpr, SKIP: tl.constexpr, GELU: tl.constexpr, SAVE: tl.constexpr,
) -> None:  # fmt: skip
    WIDTH: tl.constexpr = attended.shape[1]
    if SAVE:
        _store(mixed + at, live, start, attended, WIDTH, SIZE)
    if SKIP:
        attended += _load(skip_rows, live, start, WIDTH, SIZE).to(tl.float32)
    if GELU:
        attended *= _normal_cdf(attended)
    _store(out + at, live, start, attended, WIDTH, SIZE)


@triton.jit
def forward_kernel(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, skip: tl.tensor, out: tl.tensor, mixed: tl.tensor,
    log_sums: tl.tensor, tiles: tl.tensor, set_of: tl.tensor,
    q_stride: int, k_stride: int, v_stride: int, skip_stride: int,
    HEADS: tl.constexpr, SCALE: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, PRECISION: tl.constexpr,
    D: tl.constexpr, D_WIDTH: tl.constexpr, D_COUNT: tl.constexpr, D_TAIL: tl.constexpr,
    V: tl.constexpr, V_WIDTH: tl.constexpr, V_COUNT: tl.constexpr, V_TAIL: tl.constexpr,
    SKIP: tl.constexpr, GELU: tl.constexpr, SAVE: tl.constexpr,
) -> None:  # fmt: skip
    rows, live, first, end = _tile(tiles, ROWS)
    head, chunk = tl.program_id(1), tl.program_id(2)
    own_set = tl.load(set_of + rows, live, other=-1)
    q_rows = q + rows * q_stride + head * D
    peak = tl.full([ROWS], -1e30, tl.float32)  # finite, as a block may hold none of a row's set
    mass = tl.zeros([ROWS], tl.float32)
    total = tl.zeros([ROWS, V_WIDTH], tl.float32)
    tail = tl.zeros([ROWS, max(V_TAIL, 1)], tl.float32)
    for block in range(first, end, BLOCK):
        others = (block + tl.arange(0, BLOCK)).to(tl.int64)
        present = others < end
        k_rows, v_rows = k + others * k_stride + head * D, v + others * v_stride + head * V
        scores = _products(q_rows, live, k_rows, present, D, D_WIDTH, D_COUNT, D_TAIL, PRECISION)
        together = own_set[:, None] == tl.load(set_of + others, present, other=-2)[None, :]
        scores = tl.where(together, scores * (SCALE * LOG2_E), float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        peak, mass = new_peak, mass * decay + tl.sum(weights, 1)
        total = _mix(total * decay[:, None], weights, v_rows, present, chunk * V_WIDTH, V, PRECISION)
        if V_TAIL > 0:
            tail = _mix(tail * decay[:, None], weights, v_rows, present, V_COUNT * V_WIDTH, V, PRECISION)

    mass = tl.where(live, mass, 1.0)
    at, skip_rows = (rows * HEADS + head) * V, skip + rows * skip_stride + head * V
    _finish(total / mass[:, None], at, live, chunk * V_WIDTH, skip_rows, out, mixed, V, SKIP, GELU, SAVE)
    live &= chunk == 0
    if V_TAIL > 0:
        _finish(tail / mass[:, None], at, live, V_COUNT * V_WIDTH, skip_rows, out, mixed, V, SKIP, GELU, SAVE)
    if SAVE:
        tl.store(log_sums + rows * HEADS + head, peak + tl.log2(mass), live)


@triton.jit
def unfuse_kernel(
    d_out: tl.tensor, mixed: tl.tensor, skip: tl.tensor, d_mixed: tl.tensor, deltas: tl.tensor, tiles: tl.tensor,
    skip_stride: int, HEADS: tl.constexpr, ROWS: tl.constexpr, V: tl.constexpr, SKIP: tl.constexpr, GELU: tl.constexpr,
) -> None:  # fmt: skip
    """Takes the gradient back through the GELU, and sums what softmax's derivative subtracts."""
    rows, live, _, _ = _tile(tiles, ROWS)
    head = tl.program_id(1)
    at = (rows * HEADS + head) * V
    delta = tl.zeros([ROWS], tl.float32)
    for start in range(0, V, 32):
        attended = _load(mixed + at, live, start, 32, V).to(tl.float32)
        gradient = _load(d_out + at, live, start, 32, V).to(tl.float32)
        if GELU:
            x = attended
            if SKIP:
                x += _load(skip + rows * skip_stride + head * V, live, start, 32, V).to(tl.float32)
            gradient *= _normal_cdf(x) + x * tl.exp(-0.5 * x * x) * 0.3989422804014327
        _store(d_mixed + at, live, start, gradient, 32, V)
        delta += tl.sum(gradient * attended, 1)
    tl.store(deltas + rows * HEADS + head, delta, live)


@triton.jit
def backward_kernel(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, d_mixed: tl.tensor, log_sums: tl.tensor, deltas: tl.tensor,
    result: tl.tensor, tiles: tl.tensor, set_of: tl.tensor, q_stride: int, k_stride: int, v_stride: int,
    HEADS: tl.constexpr, SCALE: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, PRECISION: tl.constexpr,
    D: tl.constexpr, D_WIDTH: tl.constexpr, D_COUNT: tl.constexpr, D_TAIL: tl.constexpr,
    V: tl.constexpr, V_WIDTH: tl.constexpr, V_COUNT: tl.constexpr, V_TAIL: tl.constexpr, OF: tl.constexpr,
) -> None:  # fmt: skip
    """The gradient OF "q", "k" or "v". Each row has one writer, so there are no atomics."""
    SIZE: tl.constexpr = V if OF == "v" else D
    WIDTH: tl.constexpr = V_WIDTH if OF == "v" else D_WIDTH
    COUNT: tl.constexpr = V_COUNT if OF == "v" else D_COUNT
    TAIL: tl.constexpr = V_TAIL if OF == "v" else D_TAIL
    rows, live, first, end = _tile(tiles, ROWS)
    head, chunk = tl.program_id(1), tl.program_id(2)
    own_set = tl.load(set_of + rows, live, other=-1)
    total = tl.zeros([ROWS, WIDTH], tl.float32)
    tail = tl.zeros([ROWS, max(TAIL, 1)], tl.float32)
    for block in range(first, end, BLOCK):
        others = (block + tl.arange(0, BLOCK)).to(tl.int64)
        present = others < end
        if OF == "q":
            own, own_back = q + rows * q_stride + head * D, d_mixed + (rows * HEADS + head) * V
            other, other_back = k + others * k_stride + head * D, v + others * v_stride + head * V
            queries, asking = (rows * HEADS + head)[:, None], live[:, None]
        else:
            own, own_back = k + rows * k_stride + head * D, v + rows * v_stride + head * V
            other, other_back = q + others * q_stride + head * D, d_mixed + (others * HEADS + head) * V
            queries, asking = (others * HEADS + head)[None, :], present[None, :]
        scores = _products(own, live, other, present, D, D_WIDTH, D_COUNT, D_TAIL, PRECISION)
        together = own_set[:, None] == tl.load(set_of + others, present, other=-2)[None, :]
        scores = scores * (SCALE * LOG2_E) - tl.load(log_sums + queries, asking, other=0.0)
        weights = tl.exp2(tl.where(together, scores, float("-inf")))
        source = other_back
        if OF != "v":
            d_weights = _products(own_back, live, other_back, present, V, V_WIDTH, V_COUNT, V_TAIL, PRECISION)
            weights *= (d_weights - tl.load(deltas + queries, asking, other=0.0)) * SCALE
            source = other
        total = _mix(total, weights, source, present, chunk * WIDTH, SIZE, PRECISION)
        if TAIL > 0:
            tail = _mix(tail, weights, source, present, COUNT * WIDTH, SIZE, PRECISION)

    result_rows = result + (rows * HEADS + head) * SIZE
    _store(result_rows, live, chunk * WIDTH, total, WIDTH, SIZE)
    if TAIL > 0:
        _store(result_rows, live & (chunk == 0), COUNT * WIDTH, tail, TAIL, SIZE)


def _capability(tensor: Tensor) -> int:
    major, minor = torch.cuda.get_device_capability(tensor.device) if tensor.is_cuda else (8, 0)
    return 10 * major + minor


def _constants(q: Tensor, v: Tensor, capability: int, backward: bool) -> dict[str, Any]:
    launch = Launch.choose(capability, q.dtype, max(q.shape[2], v.shape[2]), backward)
    exact = q.dtype == torch.float32 and torch.get_float32_matmul_precision() == "highest"
    constants = {
        "HEADS": q.shape[1],
        "SCALE": q.shape[2] ** -0.5,
        "ROWS": TILE_ROWS,
        "BLOCK": launch.block,
        "PRECISION": "tf32x3" if exact else "tf32",
        "num_warps": launch.num_warps,
        "num_stages": launch.num_stages,
    }
    for name, size in (("D", q.shape[2]), ("V", v.shape[2])):
        width, count, tail = Chunks.of(size, launch.widest_chunk)
        constants |= {name: size, f"{name}_WIDTH": width, f"{name}_COUNT": count, f"{name}_TAIL": tail}
    return constants


def _forward_outputs(v: Tensor, save: bool) -> tuple[Tensor, Tensor, Tensor]:
    saved_rows = len(v) if save else 0
    log_sums = v.new_empty(saved_rows, v.shape[1], dtype=torch.float32)
    return v.new_empty(v.shape), v.new_empty(saved_rows, *v.shape[1:]), log_sums


def run_forward(
    q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, tiles: Tensor, set_of: Tensor, gelu: bool, save: bool,
    capability: int, launch: Launcher = launch_on_device,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`capability` and `launch` are arguments so that these same launches compile without a GPU."""
    outputs = _forward_outputs(v, save)
    constants = _constants(q, v, capability, backward=False)
    inputs = (q, k, v, v if skip is None else skip)
    launch(
        forward_kernel, (len(tiles), q.shape[1], constants["V_COUNT"]),
        *inputs, *outputs, tiles, set_of, *(tensor.stride(0) for tensor in inputs),
        SKIP=skip is not None, GELU=gelu, SAVE=save, **constants,
    )  # fmt: skip
    return outputs


def run_backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, mixed: Tensor, log_sums: Tensor,
    tiles: Tensor, set_of: Tensor, gelu: bool, capability: int, launch: Launcher = launch_on_device,
) -> list[Tensor]:  # fmt: skip
    d_mixed, deltas = torch.empty_like(mixed), torch.empty_like(log_sums)
    added = v if skip is None else skip
    launch(
        unfuse_kernel, (len(tiles), q.shape[1]), d_out.contiguous(), mixed, added, d_mixed, deltas, tiles,
        added.stride(0), HEADS=q.shape[1], ROWS=TILE_ROWS, V=v.shape[2], SKIP=skip is not None, GELU=gelu,
    )  # fmt: skip
    constants = _constants(q, v, capability, backward=True)
    gradients = [tensor.new_empty(tensor.shape) for tensor in (q, k, v)]
    for name, gradient in zip("qkv", gradients, strict=True):
        launch(
            backward_kernel, (len(tiles), q.shape[1], constants["V_COUNT" if name == "v" else "D_COUNT"]),
            q, k, v, d_mixed, log_sums, deltas, gradient, tiles, set_of, q.stride(0), k.stride(0), v.stride(0),
            OF=name, **constants,
        )  # fmt: skip
    return [*gradients, d_mixed]


@torch.library.custom_op("posdiff::attention", mutates_args=())
def _attention(
    q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, tiles: Tensor, set_of: Tensor, gelu: bool, save: bool
) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = map(_with_dense_rows, (q, k, v))
    skip = None if skip is None else _with_dense_rows(skip)
    return run_forward(q, k, v, skip, tiles, set_of, gelu, save, _capability(q))


@torch.library.custom_op("posdiff::attention_backward", mutates_args=())
def _attention_backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, skip: Tensor | None, mixed: Tensor, log_sums: Tensor,
    tiles: Tensor, set_of: Tensor, gelu: bool,
) -> list[Tensor]:  # fmt: skip
    q, k, v = map(_with_dense_rows, (q, k, v))
    skip = None if skip is None else _with_dense_rows(skip)
    return run_backward(d_out, q, k, v, skip, mixed, log_sums, tiles, set_of, gelu, _capability(q))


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
