"""The passes of slot_head.py in Triton.

A program has one tile of a set's slots, or of its elements, and walks over the other kind. So many programs share a
large set, and each row of a result has one writer. Below, `mine` are the program's rows and `theirs` the others.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from posdiff_kernels import launch
from posdiff_kernels.rows import mix_in_memory, products
from posdiff_kernels.slot_head import Loss, Problem
from posdiff_kernels.tiling import TILE_ROWS, TILE_THREADS

SHAPE = {"ROWS": TILE_ROWS, "BLOCK": 32, "WIDTH": 16, "num_stages": 1, **TILE_THREADS}
_COUNTS = ["largest", "width"]


@triton.jit
def _tile(spans: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The program's rows, which of them exist, and the span of its set: empty if the set has no such tile."""
    first, count = tl.load(spans + 2 * tl.program_id(0)), tl.load(spans + 2 * tl.program_id(0) + 1)
    begin = tl.program_id(1) * ROWS
    rows = first + begin + tl.arange(0, ROWS)
    return rows, rows < first + count, first, tl.where(begin < count, first + count, first)


@triton.jit
def _equal(
    of_mine: tl.tensor, of_theirs: tl.tensor, rows: tl.tensor, live: tl.tensor, others: tl.tensor, present: tl.tensor
) -> tl.tensor:
    same = tl.load(of_mine + rows, live)[:, None] == tl.load(of_theirs + others, present)[None, :]
    return same & live[:, None] & present[None, :]


@triton.jit
def _pairs(rows: tl.tensor, others: tl.tensor, first: tl.tensor, largest: tl.tensor, OF: tl.constexpr) -> tl.tensor:
    """Where each lies in the bias."""
    if OF == "slots":
        at = rows[:, None] * largest + (others - first)[None, :]
    else:
        at = (rows - first)[:, None] + others[None, :] * largest
    return at


@triton.jit
def _logits(
    side: tl.tensor, rows: tl.tensor, live: tl.tensor, others: tl.tensor, present: tl.tensor, first: tl.tensor,
    largest: tl.tensor, SIZE: tl.constexpr, WIDTH: tl.constexpr, OF: tl.constexpr, BIAS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    mine, theirs, bias, my_labels, their_labels = side
    logits = products(mine + rows * SIZE, live, theirs + others * SIZE, present, SIZE, WIDTH)
    if BIAS:
        logits += tl.load(bias + _pairs(rows, others, first, largest, OF), live[:, None] & present[None, :], other=0.0)
    return tl.where(_equal(my_labels, their_labels, rows, live, others, present), logits, float("-inf"))


# my_dual = -log sum exp(L + their_dual), over those whose looks are equal if LOOKS
@triton.jit(do_not_specialize=["largest"])
def dual_kernel(
    mine: tl.tensor, theirs: tl.tensor, bias: tl.tensor, my_labels: tl.tensor, their_labels: tl.tensor,
    my_looks: tl.tensor, their_looks: tl.tensor, spans: tl.tensor, largest: int,
    my_dual: tl.tensor, their_dual: tl.tensor,
    SIZE: tl.constexpr, OF: tl.constexpr, BIAS: tl.constexpr, LOOKS: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    rows, live, first, end = _tile(spans, ROWS)
    side = mine, theirs, bias, my_labels, their_labels
    peak, mass = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    for block in range(first, end, BLOCK):
        others = block + tl.arange(0, BLOCK)
        present = others < end
        logits = _logits(side, rows, live, others, present, first, largest, SIZE, WIDTH, OF, BIAS)
        logits += tl.load(their_dual + others, present, other=0.0)[None, :]
        if LOOKS:
            logits = tl.where(_equal(my_looks, their_looks, rows, live, others, present), logits, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        peak, mass = new_peak, mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(logits - new_peak[:, None]), 1)
    tl.store(my_dual + rows, -peak - tl.log(tl.where(live, mass, 1.0)), live)


# With P = exp(L + my_dual + their_dual), and only where the looks are equal if LOOKS: out = P values if WIDE, whose
# rows have `width` numbers; otherwise out -= P values, for one number a row.
@triton.jit(do_not_specialize=_COUNTS)
def mix_kernel(
    mine: tl.tensor, theirs: tl.tensor, bias: tl.tensor, my_labels: tl.tensor, their_labels: tl.tensor,
    my_looks: tl.tensor, their_looks: tl.tensor, spans: tl.tensor, largest: int,
    my_dual: tl.tensor, their_dual: tl.tensor, values: tl.tensor, out: tl.tensor, width: int,
    SIZE: tl.constexpr, OF: tl.constexpr, BIAS: tl.constexpr, LOOKS: tl.constexpr, WIDE: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    rows, live, first, end = _tile(spans, ROWS)
    side, total = (mine, theirs, bias, my_labels, their_labels), tl.zeros([ROWS], tl.float32)
    for block in range(first, end, BLOCK):
        others = block + tl.arange(0, BLOCK)
        present = others < end
        logits = _logits(side, rows, live, others, present, first, largest, SIZE, WIDTH, OF, BIAS)
        logits += tl.load(my_dual + rows, live, other=0.0)[:, None]
        logits += tl.load(their_dual + others, present, other=0.0)[None, :]
        if LOOKS:
            logits = tl.where(_equal(my_looks, their_looks, rows, live, others, present), logits, float("-inf"))
        if WIDE:
            mix_in_memory(
                out + rows * width, live, 1.0, block > first, tl.exp(logits), values + others * width, present,
                0, width, width, WIDTH, "tf32x3",
            )  # fmt: skip
        else:
            total += tl.sum(tl.exp(logits) * tl.load(values + others, present, other=0.0)[None, :], 1)
    if not WIDE:
        tl.atomic_add(out + rows, -total, live, sem="relaxed")  # several threads may hold one row's total


# d_L = exp(L + my_dual + their_dual) (my_factors . their_factors) + the loss's part; d_mine = d_L theirs
@triton.jit(do_not_specialize=_COUNTS)
def gradient_kernel(
    mine: tl.tensor, theirs: tl.tensor, bias: tl.tensor, my_labels: tl.tensor, their_labels: tl.tensor,
    my_looks: tl.tensor, their_looks: tl.tensor, spans: tl.tensor, largest: int,
    my_dual: tl.tensor, their_dual: tl.tensor, my_factors: tl.tensor, their_factors: tl.tensor, width: int,
    loss_dual: tl.tensor, d_loss: tl.tensor, d_mine: tl.tensor, d_bias: tl.tensor,
    SIZE: tl.constexpr, OF: tl.constexpr, BIAS: tl.constexpr, LOOKS: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    rows, live, first, end = _tile(spans, ROWS)
    side = mine, theirs, bias, my_labels, their_labels
    for block in range(first, end, BLOCK):
        others = block + tl.arange(0, BLOCK)
        present = others < end
        logits = _logits(side, rows, live, others, present, first, largest, SIZE, WIDTH, OF, BIAS)
        dual_of_mine = tl.load(my_dual + rows, live, other=0.0)[:, None]
        dual_of_theirs = tl.load(their_dual + others, present, other=0.0)[None, :]
        d_logits = products(my_factors + rows * width, live, their_factors + others * width, present, width, WIDTH)
        d_logits *= tl.exp(logits + dual_of_mine + dual_of_theirs)
        if LOOKS:
            if OF == "slots":
                slots, is_slot, v = rows[:, None], live[:, None], dual_of_theirs
            else:
                slots, is_slot, v = others[None, :], present[None, :], dual_of_mine
            logits = tl.where(_equal(my_looks, their_looks, rows, live, others, present), logits, float("-inf"))
            shares = tl.exp(logits + tl.load(loss_dual + slots, is_slot, other=0.0) + v)
            d_logits -= tl.load(d_loss + slots, is_slot, other=0.0) * shares
        if BIAS and OF == "slots":
            tl.store(d_bias + _pairs(rows, others, first, largest, OF), d_logits, live[:, None] & present[None, :])
        mix_in_memory(
            d_mine + rows * SIZE, live, 1.0, block > first, d_logits, theirs + others * SIZE, present,
            0, SIZE, SIZE, WIDTH, "tf32x3",
        )  # fmt: skip


def _run(kernel: Any, x: Problem, of: str, *arguments: Any, looks: bool = False, **constants: Any) -> None:
    way = 1 if of == "slots" else -1
    vectors, labels, both_looks = (
        tuple(pair)[::way] for pair in (x[:2], x.labels, x.labels if x.looks is None else x.looks)
    )
    launch.target.run(
        kernel, (len(x.spans), triton.cdiv(x.largest, TILE_ROWS)),
        *vectors, x.query if x.bias is None else x.bias, *labels, *both_looks, x.spans, x.largest, *arguments,
        SIZE=x.query.shape[1], OF=of, BIAS=x.bias is not None, LOOKS=looks, **constants, **SHAPE,
    )  # fmt: skip


def _mixed(x: Problem, of: str, my_dual: Tensor, their_dual: Tensor, values: Tensor | None) -> Tensor | None:
    if values is None:
        return None
    _run(mix_kernel, x, of, my_dual, their_dual, values, out := torch.zeros_like(values), values.shape[1], WIDE=True)
    return out


class Kernels:
    def forward(self, x: Problem, us: Tensor, vs: Tensor, values: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        for i in range(len(us)):
            if i:
                _run(dual_kernel, x, "elements", vs[i], us[i - 1])
            _run(dual_kernel, x, "slots", us[i], vs[i])
        loss_dual = None
        if x.looks is not None:
            _run(dual_kernel, x, "slots", loss_dual := torch.zeros_like(us[-1]), vs[-1], looks=True)
        return loss_dual, _mixed(x, "slots", us[-1], vs[-1], values)

    def to_elements(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, d_v: Tensor, d_mixed: Tensor | None
    ) -> Tensor | None:
        if loss is not None:
            _run(mix_kernel, x, "elements", v, loss.dual, loss.upstream, d_v, 1, looks=True, WIDE=False)
        return _mixed(x, "elements", v, u, d_mixed)

    def undo_rounds(self, x: Problem, us: Tensor, vs: Tensor, d_us: Tensor, d_vs: Tensor) -> None:
        for i in reversed(range(1, len(us))):
            _run(mix_kernel, x, "elements", vs[i], us[i], d_us[i], d_vs[i], 1, WIDE=False)
            _run(mix_kernel, x, "slots", us[i - 1], vs[i], d_vs[i], d_us[i - 1], 1, WIDE=False)

    def gradients(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, left: Tensor, right: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        d_query, d_key = x.query.new_zeros(2, *x.query.shape)
        d_bias = None if x.bias is None else torch.zeros_like(x.bias)
        for of, *ordered, d_mine in (("slots", u, v, left, right, d_query), ("elements", v, u, right, left, d_key)):
            rest = left.shape[1], *(loss or (u, u)), d_mine, d_mine if d_bias is None else d_bias
            _run(gradient_kernel, x, of, *ordered, *rest, looks=loss is not None)
        return d_query, d_key, d_bias
