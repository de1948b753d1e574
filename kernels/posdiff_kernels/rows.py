"""Triton helpers for blocks of rows. `rows` points to the start of each, and `live` says which exist."""

import triton
import triton.language as tl


@triton.jit
def load(rows: tl.tensor, live: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, size: tl.tensor) -> tl.tensor:
    columns = start + tl.arange(0, WIDTH)
    return tl.load(rows[:, None] + columns[None, :], live[:, None] & (columns < size)[None, :], other=0.0)


@triton.jit
def store(rows: tl.tensor, live: tl.tensor, start: tl.tensor, value: tl.tensor, size: tl.tensor) -> None:
    columns = start + tl.arange(0, value.shape[1])
    tl.store(rows[:, None] + columns[None, :], value, live[:, None] & (columns < size)[None, :])


@triton.jit
def mix(
    total: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    start: tl.tensor,
    size: tl.tensor,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """total + weights @ rows, on as many columns from `start` as `total` has."""
    values = load(rows, live, start, total.shape[1], size)
    return tl.dot(weights.to(values.dtype), values, total, input_precision=PRECISION)


@triton.jit
def mix_in_memory(
    totals: tl.tensor,
    live: tl.tensor,
    decay: tl.tensor,
    begun: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    present: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    size: tl.tensor,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """totals = decay * totals + weights @ rows, on the columns from `first` to `end`: too many for registers.

    `totals` are fp32 rows that this program alone writes. They count as zero until they have `begun`.
    """
    for start in range(first, end, WIDTH):
        total = load(totals, live & begun, start, WIDTH, size) * decay
        store(totals, live, start, mix(total, weights, rows, present, start, size, PRECISION), size)
    tl.debug_barrier()  # another thread may be the one to read them next


@triton.jit
def products(
    a: tl.tensor, a_live: tl.tensor, b: tl.tensor, b_live: tl.tensor, size: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """The dot product of every row of a with every row of b, to about fp32's precision."""
    total = tl.zeros([a.shape[0], b.shape[0]], tl.float32)
    for start in range(0, size, WIDTH):
        left, right = load(a, a_live, start, WIDTH, size), load(b, b_live, start, WIDTH, size)
        total = tl.dot(left, tl.trans(right), total, input_precision="tf32x3")
    return total
