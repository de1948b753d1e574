"""The kernels of attention.py, after FlashAttention-2 (Dao, 2023).

A program owns one tile of rows and one head, and walks over the rows of the sets that the tile touches, scoring each
pair once. A head is COUNT chunks of WIDTH and a TAIL (see tiling.py). The first chunk and the tail of a result add up
in registers, and any other chunks in memory.
"""

import triton
import triton.language as tl

from posdiff_kernels.rows import load, mix, mix_in_memory, store

LOG2_E = tl.constexpr(1.4426950408889634)
SQRT_HALF = tl.constexpr(0.7071067811865476)
NORMAL_PEAK = tl.constexpr(0.3989422804014327)


@triton.jit
def _products(
    a: tl.tensor,
    a_live: tl.tensor,
    b: tl.tensor,
    b_live: tl.tensor,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    COUNT: tl.constexpr,
    TAIL: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """The dot product of every row of a with every row of b."""
    total = tl.zeros([a.shape[0], b.shape[0]], tl.float32)
    for chunk in range(COUNT):
        left, right = load(a, a_live, chunk * WIDTH, WIDTH, SIZE), load(b, b_live, chunk * WIDTH, WIDTH, SIZE)
        total = tl.dot(left, tl.trans(right), total, input_precision=PRECISION)
    if TAIL > 0:
        a_tail, b_tail = load(a, a_live, COUNT * WIDTH, TAIL, SIZE), load(b, b_live, COUNT * WIDTH, TAIL, SIZE)
        total = tl.dot(a_tail, tl.trans(b_tail), total, input_precision=PRECISION)
    return total


@triton.jit
def _tile(tiles: tl.tensor, set_of: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The tile's rows, which of them exist, the span of its sets, and whether there are several."""
    entry = tiles + 4 * tl.program_id(0)
    rows, first, end = tl.load(entry) + tl.arange(0, ROWS), tl.load(entry + 2), tl.load(entry + 3)
    shared = tl.load(set_of + first) != tl.load(set_of + end - 1)
    return rows.to(tl.int64), rows < tl.load(entry + 1), first, end, shared


@triton.jit
def _within_sets(
    scores: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    others: tl.tensor,
    present: tl.tensor,
    set_of: tl.tensor,
    shared: tl.tensor,
) -> tl.tensor:
    if shared:
        together = tl.load(set_of + rows, live)[:, None] == tl.load(set_of + others, present)[None, :]
        scores = tl.where(together, scores, float("-inf"))
    return tl.where(present[None, :], scores, float("-inf"))


@triton.jit
def _normal_cdf(x: tl.tensor) -> tl.tensor:
    return 0.5 + 0.5 * tl.erf(x * SQRT_HALF)


@triton.jit
def _finish(
    attended: tl.tensor,
    live: tl.tensor,
    start: tl.tensor,
    skip: tl.tensor,
    out: tl.tensor,
    mixed: tl.tensor,
    SIZE: tl.constexpr,
    SKIP: tl.constexpr,
    GELU: tl.constexpr,
    SAVE: tl.constexpr,
) -> None:
    if SAVE:
        store(mixed, live, start, attended, SIZE)
    if SKIP:
        attended += load(skip, live, start, attended.shape[1], SIZE).to(tl.float32)
    if GELU:
        attended *= _normal_cdf(attended)
    store(out, live, start, attended, SIZE)


# P = softmax(SCALE q k^T), mixed = P v, out = gelu(mixed + skip)
@triton.jit
def forward_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    skip: tl.tensor,
    out: tl.tensor,
    mixed: tl.tensor,
    log_sums: tl.tensor,
    scratch: tl.tensor,
    tiles: tl.tensor,
    set_of: tl.tensor,
    q_stride: int,
    k_stride: int,
    v_stride: int,
    skip_stride: int,
    HEADS: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    PRECISION: tl.constexpr,
    D: tl.constexpr,
    D_WIDTH: tl.constexpr,
    D_COUNT: tl.constexpr,
    D_TAIL: tl.constexpr,
    V: tl.constexpr,
    V_WIDTH: tl.constexpr,
    V_COUNT: tl.constexpr,
    V_TAIL: tl.constexpr,
    SKIP: tl.constexpr,
    GELU: tl.constexpr,
    SAVE: tl.constexpr,
) -> None:
    V_END: tl.constexpr = V_COUNT * V_WIDTH
    rows, live, first, end, shared = _tile(tiles, set_of, ROWS)
    head = tl.program_id(1)
    q_rows, at = q + rows * q_stride + head * D, (rows * HEADS + head) * V
    peak = tl.full([ROWS], -1e30, tl.float32)  # finite, as a block may hold none of a row's set
    mass = tl.zeros([ROWS], tl.float32)
    total, tail = tl.zeros([ROWS, V_WIDTH], tl.float32), tl.zeros([ROWS, max(V_TAIL, 1)], tl.float32)
    for block in range(first, end, BLOCK):
        others = (block + tl.arange(0, BLOCK)).to(tl.int64)
        present = others < end
        k_rows, v_rows = k + others * k_stride + head * D, v + others * v_stride + head * V
        scores = _products(q_rows, live, k_rows, present, D, D_WIDTH, D_COUNT, D_TAIL, PRECISION)
        scores = _within_sets(scores * (SCALE * LOG2_E), rows, live, others, present, set_of, shared)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        peak, mass = new_peak, mass * decay + tl.sum(weights, 1)
        total = mix(total * decay[:, None], weights, v_rows, present, 0, V, PRECISION)
        if V_TAIL > 0:
            tail = mix(tail * decay[:, None], weights, v_rows, present, V_END, V, PRECISION)
        if V_COUNT > 1:
            begun, old = block > first, decay[:, None]
            mix_in_memory(
                scratch + at, live, old, begun, weights, v_rows, present, V_WIDTH, V_END, V, V_WIDTH, PRECISION
            )

    mass = tl.where(live, mass, 1.0)
    skip_rows = skip + rows * skip_stride + head * V
    _finish(total / mass[:, None], live, 0, skip_rows, out + at, mixed + at, V, SKIP, GELU, SAVE)
    if V_TAIL > 0:
        _finish(tail / mass[:, None], live, V_END, skip_rows, out + at, mixed + at, V, SKIP, GELU, SAVE)
    for start in range(V_WIDTH, V_END, V_WIDTH):
        attended = load(scratch + at, live, start, V_WIDTH, V) / mass[:, None]
        _finish(attended, live, start, skip_rows, out + at, mixed + at, V, SKIP, GELU, SAVE)
    if SAVE:
        tl.store(log_sums + rows * HEADS + head, peak + tl.log2(mass), live)


# d_mixed = d_out gelu'(mixed + skip), delta = sum(d_mixed mixed)
@triton.jit
def unfuse_kernel(
    d_out: tl.tensor,
    mixed: tl.tensor,
    skip: tl.tensor,
    d_mixed: tl.tensor,
    deltas: tl.tensor,
    tiles: tl.tensor,
    set_of: tl.tensor,
    skip_stride: int,
    HEADS: tl.constexpr,
    ROWS: tl.constexpr,
    V: tl.constexpr,
    SKIP: tl.constexpr,
    GELU: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = 32
    rows, live, _, _, _ = _tile(tiles, set_of, ROWS)
    head = tl.program_id(1)
    at = (rows * HEADS + head) * V
    delta = tl.zeros([ROWS], tl.float32)
    for start in range(0, V, WIDTH):
        attended = load(mixed + at, live, start, WIDTH, V).to(tl.float32)
        gradient = load(d_out + at, live, start, WIDTH, V).to(tl.float32)
        if GELU:
            x = attended
            if SKIP:
                x += load(skip + rows * skip_stride + head * V, live, start, WIDTH, V).to(tl.float32)
            gradient *= _normal_cdf(x) + x * tl.exp(-0.5 * x * x) * NORMAL_PEAK
        store(d_mixed + at, live, start, gradient, V)
        delta += tl.sum(gradient * attended, 1)
    tl.store(deltas + rows * HEADS + head, delta, live)


# dS = SCALE P (d_mixed v^T - delta); d_q = dS k; d_k = dS^T q; d_v = P^T d_mixed
@triton.jit
def backward_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    d_mixed: tl.tensor,
    log_sums: tl.tensor,
    deltas: tl.tensor,
    d_resident: tl.tensor,
    d_v: tl.tensor,
    tiles: tl.tensor,
    set_of: tl.tensor,
    q_stride: int,
    k_stride: int,
    v_stride: int,
    HEADS: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    PRECISION: tl.constexpr,
    D: tl.constexpr,
    D_WIDTH: tl.constexpr,
    D_COUNT: tl.constexpr,
    D_TAIL: tl.constexpr,
    V: tl.constexpr,
    V_WIDTH: tl.constexpr,
    V_COUNT: tl.constexpr,
    V_TAIL: tl.constexpr,
    OF: tl.constexpr,
) -> None:
    """The gradient OF "q" into `d_resident`, or OF "kv" into that and `d_v`. Each row has one writer: no atomics."""
    D_END: tl.constexpr = D_COUNT * D_WIDTH
    V_END: tl.constexpr = V_COUNT * V_WIDTH
    rows, live, first, end, shared = _tile(tiles, set_of, ROWS)
    head = tl.program_id(1)
    d_resident_rows, d_v_rows = d_resident + (rows * HEADS + head) * D, d_v + (rows * HEADS + head) * V
    total, tail = tl.zeros([ROWS, D_WIDTH], tl.float32), tl.zeros([ROWS, max(D_TAIL, 1)], tl.float32)
    v_total, v_tail = tl.zeros([ROWS, V_WIDTH], tl.float32), tl.zeros([ROWS, max(V_TAIL, 1)], tl.float32)
    for block in range(first, end, BLOCK):
        others = (block + tl.arange(0, BLOCK)).to(tl.int64)
        present, begun = others < end, block > first
        if OF == "q":
            resident, resident_back = q + rows * q_stride + head * D, d_mixed + (rows * HEADS + head) * V
            other, other_back = k + others * k_stride + head * D, v + others * v_stride + head * V
            queries, asking = (rows * HEADS + head)[:, None], live[:, None]
        else:
            resident, resident_back = k + rows * k_stride + head * D, v + rows * v_stride + head * V
            other, other_back = q + others * q_stride + head * D, d_mixed + (others * HEADS + head) * V
            queries, asking = (others * HEADS + head)[None, :], present[None, :]
        scores = _products(resident, live, other, present, D, D_WIDTH, D_COUNT, D_TAIL, PRECISION)
        scores = scores * (SCALE * LOG2_E) - tl.load(log_sums + queries, asking, other=0.0)
        weights = tl.exp2(_within_sets(scores, rows, live, others, present, set_of, shared))
        if OF == "kv":
            v_total = mix(v_total, weights, other_back, present, 0, V, PRECISION)
            if V_TAIL > 0:
                v_tail = mix(v_tail, weights, other_back, present, V_END, V, PRECISION)
            if V_COUNT > 1:
                mix_in_memory(
                    d_v_rows, live, 1.0, begun, weights, other_back, present, V_WIDTH, V_END, V, V_WIDTH, PRECISION
                )
        d_weights = _products(resident_back, live, other_back, present, V, V_WIDTH, V_COUNT, V_TAIL, PRECISION)
        d_scores = weights * (d_weights - tl.load(deltas + queries, asking, other=0.0)) * SCALE
        total = mix(total, d_scores, other, present, 0, D, PRECISION)
        if D_TAIL > 0:
            tail = mix(tail, d_scores, other, present, D_END, D, PRECISION)
        if D_COUNT > 1:
            mix_in_memory(
                d_resident_rows, live, 1.0, begun, d_scores, other, present, D_WIDTH, D_END, D, D_WIDTH, PRECISION
            )

    store(d_resident_rows, live, 0, total, D)
    if D_TAIL > 0:
        store(d_resident_rows, live, D_END, tail, D)
    if OF == "kv":
        store(d_v_rows, live, 0, v_total, V)
        if V_TAIL > 0:
            store(d_v_rows, live, V_END, v_tail, V)
