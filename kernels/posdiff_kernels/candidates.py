"""Scores every possible seam and keeps each side's best few, with no N x N matrix, forward and backward.

    fit(i, j) = bias[i] - gain[i] log(max(query[i] . key[j], 0) + FLOOR)
    logit(i, j) = fit(i, j) + fit(j, i)

A program owns a tile of sides, and walks over their possible mates (see tiling.py).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from posdiff_kernels import launch, seam_scores
from posdiff_kernels.rows import load, products, store
from posdiff_kernels.tiling import TILE_ROWS, TILE_THREADS

IMPOSSIBLE = tl.constexpr(seam_scores.IMPOSSIBLE)
FLOOR = tl.constexpr(seam_scores.ERROR_FLOOR)
SHAPE = {"ROWS": TILE_ROWS, "BLOCK": 32, "WIDTH": 16, **TILE_THREADS}
_MOST_PLACES, _FEWEST_ROWS = 64, 16  # longer lists fit in registers only if a program has fewer sides
_MATES_OF_A_PROGRAM = 128  # in the backward pass


@triton.jit
def _tile(tiles: tl.tensor, part: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Some of the tile's sides, which of them exist, their first mate, the count of mates, and their stride."""
    entry, rows = tiles + 5 * tl.program_id(0), part * ROWS + tl.arange(0, ROWS)
    stride = tl.load(entry + 4)
    sides = (tl.load(entry) + rows * stride).to(tl.int64)
    return sides, rows < tl.load(entry + 1), tl.load(entry + 2), tl.load(entry + 3), stride


@triton.jit
def _floored(error: tl.tensor) -> tl.tensor:
    return tl.where(error < 0, 0.0, error) + FLOOR  # not maximum(), which would swallow a NaN


@triton.jit
def _logits(
    error: tl.tensor,
    mate_error: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    sides: tl.tensor,
    live: tl.tensor,
    others: tl.tensor,
    present: tl.tensor,
) -> tl.tensor:
    side_gain, side_bias = tl.load(gain + sides, live, other=0.0), tl.load(bias + sides, live, other=0.0)
    mate_gain, mate_bias = tl.load(gain + others, present, other=0.0), tl.load(bias + others, present, other=0.0)
    logits = side_bias[:, None] - side_gain[:, None] * tl.log(_floored(error))
    logits += mate_bias[None, :] - mate_gain[None, :] * tl.log(_floored(mate_error))
    logits = tl.where(sides[:, None] // 4 == others[None, :] // 4, IMPOSSIBLE, logits)
    return tl.where(live[:, None] & present[None, :], logits, float("-inf"))


# log_total[i] = log sum_j exp logit(i, j); mates[i] and logits[i] are the KEEP largest terms, in no order
@triton.jit
def candidates_kernel(
    query: tl.tensor,
    key: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    tiles: tl.tensor,
    mates: tl.tensor,
    logits: tl.tensor,
    log_total: tl.tensor,
    size: int,
    KEEP: tl.constexpr,
    PLACES: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    sides, live, first, count, stride = _tile(tiles, tl.program_id(1), ROWS)
    places, columns = tl.arange(0, PLACES)[None, :], tl.arange(0, BLOCK)
    # A place beyond KEEP is never the worst. One that stays free names the last mate.
    kept = tl.zeros([ROWS, PLACES], tl.float32) + tl.where(places < KEEP, float("-inf"), float("inf"))
    kept_at = tl.zeros([ROWS, PLACES], tl.int32) + (count - 1)
    peak, mass = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    for block in range(0, count, BLOCK):
        others, present = (first + (block + columns) * stride).to(tl.int64), block + columns < count
        error = products(query + sides * size, live, key + others * size, present, size, WIDTH)
        mate_error = products(key + sides * size, live, query + others * size, present, size, WIDTH)
        scores = _logits(error, mate_error, gain, bias, sides, live, others, present)
        scores, unsound = tl.where(scores == scores, scores, float("-inf")), tl.where(scores == scores, 0.0, scores)

        best, best_at = tl.max(scores, 1, return_indices=True)
        new_peak = tl.maximum(peak, best)
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(scores - new_peak[:, None]) + unsound, 1)
        peak = new_peak

        # The block's best takes the place of the worst that is kept, while it is better in any row.
        worst, worst_at = tl.min(kept, 1, return_indices=True)
        while tl.max((best > worst).to(tl.int32), 0) > 0:
            replaced = (best > worst)[:, None] & (places == worst_at[:, None])
            kept = tl.where(replaced, best[:, None], kept)
            kept_at = tl.where(replaced, block + best_at[:, None], kept_at)
            scores = tl.where(columns[None, :] == best_at[:, None], float("-inf"), scores)
            best, best_at = tl.max(scores, 1, return_indices=True)
            worst, worst_at = tl.min(kept, 1, return_indices=True)

    store(mates + sides * KEEP, live, 0, first + kept_at * stride, KEEP)
    store(logits + sides * KEEP, live, 0, tl.maximum(kept, IMPOSSIBLE), KEEP)
    tl.store(log_total + sides, peak + tl.log(tl.where(live, mass, 1.0)), live)


@triton.jit
def _kept(
    mates: tl.tensor, logits: tl.tensor, d_logits: tl.tensor, at: tl.tensor, live: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """One kept mate of each side, and the gradient of its logit."""
    real = tl.load(logits + at, live, other=IMPOSSIBLE) > IMPOSSIBLE
    return tl.load(mates + at, live, other=-1), tl.load(d_logits + at, real, other=0.0)


@triton.jit
def _add_mix(
    totals: tl.tensor, live: tl.tensor, weights: tl.tensor, rows: tl.tensor, present: tl.tensor, size: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """totals += weights @ rows. An error is a small difference of large products, which plain TF32 would lose."""
    for start in range(0, size, WIDTH):
        columns = start + tl.arange(0, WIDTH)[None, :]
        mixed = tl.dot(weights, load(rows, present, start, WIDTH, size), input_precision="tf32x3")
        tl.atomic_add(totals[:, None] + columns, mixed, live[:, None] & (columns < size), sem="relaxed")


# g(i, j) = d_log_total[i] exp(logit(i, j) - log_total[i]) + d_logits[i, place of j]. Logits are symmetric, so a tile
# can work out G = g + g^T for its rows. Its mates are divided among programs, which add to results that start as zeros.
@triton.jit
def candidates_backward_kernel(
    query: tl.tensor,
    key: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    tiles: tl.tensor,
    mates: tl.tensor,
    logits: tl.tensor,
    log_total: tl.tensor,
    d_logits: tl.tensor,
    d_log_total: tl.tensor,
    d_query: tl.tensor,
    d_key: tl.tensor,
    d_gain: tl.tensor,
    d_bias: tl.tensor,
    size: int,
    KEEP: tl.constexpr,
    MATES: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    sides, live, first, count, stride = _tile(tiles, 0, ROWS)
    side_at, begin = sides * size, tl.program_id(1) * MATES
    of_gain, of_bias = tl.zeros([ROWS], tl.float32), tl.zeros([ROWS], tl.float32)
    for block in range(begin, tl.minimum(begin + MATES, count), BLOCK):
        columns = block + tl.arange(0, BLOCK)
        others, present = (first + columns * stride).to(tl.int64), columns < count
        other = others * size
        error = products(query + side_at, live, key + other, present, size, WIDTH)
        mate_error = products(key + side_at, live, query + other, present, size, WIDTH)
        scores = _logits(error, mate_error, gain, bias, sides, live, others, present)

        side_share = tl.exp(scores - tl.load(log_total + sides, live, other=0.0)[:, None])
        mate_share = tl.exp(scores - tl.load(log_total + others, present, other=0.0)[None, :])
        both = side_share * tl.load(d_log_total + sides, live, other=0.0)[:, None]
        both += mate_share * tl.load(d_log_total + others, present, other=0.0)[None, :]
        for place in range(KEEP):
            mate, gradient = _kept(mates, logits, d_logits, sides * KEEP + place, live)
            both += tl.where(mate[:, None] == others[None, :], gradient[:, None], 0.0)
            side, mate_gradient = _kept(mates, logits, d_logits, others * KEEP + place, present)
            both += tl.where(side[None, :] == sides[:, None], mate_gradient[None, :], 0.0)
        both = tl.where(scores > IMPOSSIBLE, both, 0.0)

        of_bias += tl.sum(both, 1)
        of_gain -= tl.sum(both * tl.log(_floored(error)), 1)
        side_gain, mate_gain = tl.load(gain + sides, live, other=0.0), tl.load(gain + others, present, other=0.0)
        d_error = tl.where(error < 0, 0.0, -both * side_gain[:, None] / _floored(error))
        d_mate = tl.where(mate_error < 0, 0.0, -both * mate_gain[None, :] / _floored(mate_error))
        _add_mix(d_query + side_at, live, d_error, key + other, present, size, WIDTH)
        _add_mix(d_key + side_at, live, d_mate, query + other, present, size, WIDTH)
    tl.atomic_add(d_gain + sides, of_gain, live, sem="relaxed")
    tl.atomic_add(d_bias + sides, of_bias, live, sem="relaxed")


class _Candidates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tiles: Tensor, keep: int, most_mates: int, *codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (sides, size), places, ctx.most_mates = codes[0].shape, triton.next_power_of_2(keep), most_mates
        rows = TILE_ROWS if places <= _MOST_PLACES else _FEWEST_ROWS
        logits, log_total = codes[0].new_empty(sides, keep), codes[0].new_empty(sides)
        mates = logits.new_empty(sides, keep, dtype=torch.int64)
        launch.target.run(
            candidates_kernel, (len(tiles), TILE_ROWS // rows), *codes, tiles, mates, logits, log_total, size,
            KEEP=keep, PLACES=places, num_stages=2, **SHAPE | {"ROWS": rows},
        )  # fmt: skip
        mates, order = mates.sort(dim=1, stable=True)  # a free place stays behind the mate that it names
        logits = logits.gather(1, order)
        ctx.mark_non_differentiable(mates)
        ctx.save_for_backward(*codes, tiles, mates, logits, log_total)
        return mates, logits, log_total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor, d_logits: Tensor, d_log_total: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        codes, tiles = saved[:4], saved[4]
        gradients = [torch.zeros_like(part) for part in codes]
        launch.target.run(
            candidates_backward_kernel, (len(tiles), triton.cdiv(ctx.most_mates, _MATES_OF_A_PROGRAM)),
            *saved, d_logits.contiguous(), d_log_total.contiguous(), *gradients, codes[0].shape[1],
            KEEP=d_logits.shape[1], MATES=_MATES_OF_A_PROGRAM, num_stages=1, **SHAPE | {"BLOCK": SHAPE["BLOCK"] // 2},
        )  # fmt: skip
        return None, None, None, *gradients


def candidates(
    query: Tensor,
    key: Tensor,
    gain: Tensor,
    bias: Tensor,
    tiles: Tensor,
    keep: int,
    most_mates: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Mates and logits [sides, keep], by ascending mate, and log_total [sides]. `tiles` is a `seam_tile_table`."""
    codes = (query, key, gain, bias)
    if query.dim() != 2 or key.shape != query.shape or not gain.shape == bias.shape == query.shape[:1]:
        raise ValueError(f"seam candidates need codes of matching shapes, not {[x.shape for x in codes]}")
    if any(part.dtype != torch.float32 for part in codes):
        raise ValueError("seam candidates need fp32 codes")
    return _Candidates.apply(tiles, keep, most_mates, *(part.contiguous() for part in codes))
