"""Symmetric Sinkhorn over each side's candidate mates, with a dustbin, forward and backward.

    dustbin  = log_open - log sum_i exp scale[i], over the set
    weight   = logit[i, m] + scale[mate[i, m]]
    total[i] = log(sum_m exp weight + exp dustbin)
    scale[i] = (scale[i] - total[i]) / 2

One program takes a small set through all rounds, with a barrier between them. Many share a large set, and then each
round is a launch. Every round's scales are kept for the backward pass, which reads `total` from them.
"""

from itertools import pairwise
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from posdiff_kernels import launch, seam_scores
from posdiff_kernels.rows import load, store

LOGIT_LIMIT = tl.constexpr(seam_scores.LOGIT_LIMIT)
SCALE_LIMIT = tl.constexpr(seam_scores.SCALE_LIMIT)
_SEAMS_PER_BLOCK = 2048
_SIDES_OF_A_PROGRAM = 1024
_COUNTS = ["all_sides", "rounds", "first_phase", "end_phase"]
_THREADS = {"num_warps": 16, "maxnreg": 128, "num_stages": 1}


@triton.jit
def _logits(
    logits: tl.tensor, sides: tl.tensor, live: tl.tensor, KEEP: tl.constexpr, PLACES: tl.constexpr
) -> tl.tensor:
    """Limited, and with places beyond KEEP out of the running."""
    values = load(logits + sides * KEEP, live, 0, PLACES, KEEP)
    values = tl.where(values > LOGIT_LIMIT, LOGIT_LIMIT, values)
    return tl.where(tl.arange(0, PLACES)[None, :] < KEEP, values, float("-inf"))


@triton.jit
def _log_sum(weights: tl.tensor, extra: tl.tensor) -> tl.tensor:
    peak = tl.maximum(tl.max(weights, 1), extra)
    return peak + tl.log(tl.sum(tl.exp(weights - peak[:, None]), 1) + tl.exp(extra - peak))


@triton.jit
def _mass(scale: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(live, tl.exp(tl.minimum(tl.maximum(scale, -SCALE_LIMIT), SCALE_LIMIT)), 0.0), 0)


@triton.jit
def _fresh(pointers: tl.tensor, live: tl.tensor) -> tl.tensor:
    """What other threads of this program wrote, so not from the L1 cache."""
    return tl.load(pointers, live, other=0.0, cache_modifier=".cg")


@triton.jit
def _share(bounds: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The range of the first sides of this program's blocks."""
    first, end = 4 * tl.load(bounds + tl.program_id(0)), 4 * tl.load(bounds + tl.program_id(0) + 1)
    return first + ROWS * tl.program_id(1), end, ROWS * tl.num_programs(1)


@triton.jit(do_not_specialize=_COUNTS)
def sinkhorn_kernel(
    logits: tl.tensor,
    mates: tl.tensor,
    log_open: tl.tensor,
    bounds: tl.tensor,
    start: tl.tensor,
    scales: tl.tensor,
    masses: tl.tensor,
    out_mate: tl.tensor,
    out_open: tl.tensor,
    all_sides: int,
    rounds: int,
    first_phase: int,
    end_phase: int,
    WARM: tl.constexpr,
    KEEP: tl.constexpr,
    PLACES: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Phase 0 starts from `start` if WARM, and otherwise from -log(sum_m exp logit) / 2. Each later one is a round."""
    first, end, stride = _share(bounds, ROWS)
    set_masses = masses + tl.program_id(0) * (rounds + 1)
    if first_phase == 0:
        mass = 0.0
        for block in range(first, end, stride):
            sides = block + tl.arange(0, ROWS)
            live = sides < end
            if WARM:
                scale = tl.load(start + sides, live, other=0.0)
            else:
                log_sum = _log_sum(_logits(logits, sides, live, KEEP, PLACES), float("-inf"))
                scale = -tl.maximum(log_sum, -LOGIT_LIMIT) / 2
            tl.store(scales + sides, scale, live)
            mass += _mass(scale, live)
        tl.atomic_add(set_masses, mass)

    for step in range(tl.maximum(first_phase - 1, 0), end_phase - 1):
        tl.debug_barrier()
        now, last = scales + step * all_sides, step == rounds - 1
        dustbin = tl.load(log_open + tl.program_id(0)) - tl.log(tl.load(set_masses + step, volatile=True))
        mass = 0.0
        for block in range(first, end, stride):
            sides = block + tl.arange(0, ROWS)
            live = sides < end
            others = load(mates + sides * KEEP, live, 0, PLACES, KEEP)
            real = live[:, None] & (tl.arange(0, PLACES) < KEEP)[None, :]
            weights = _logits(logits, sides, live, KEEP, PLACES) + _fresh(now + others, real)
            total = _log_sum(weights, dustbin)
            scale = (_fresh(now + sides, live) - total) / 2
            tl.store(now + all_sides + sides, scale, live)
            mass += _mass(scale, live)
            if last:
                store(out_mate + sides * KEEP, live, 0, weights - total[:, None], KEEP)
                tl.store(out_open + sides, dustbin - total, live)
        tl.atomic_add(set_masses + step + 1, mass)


@triton.jit
def _through_dustbin(scale: tl.tensor, log_mass: tl.tensor, d_dustbin: tl.tensor) -> tl.tensor:
    return tl.where(tl.abs(scale) <= SCALE_LIMIT, -d_dustbin * tl.exp(tl.minimum(scale - log_mass, 0.0)), 0.0)


# The rounds in reverse. With g the gradient of a round's new scale: d_total = -g / 2; d_weight and d_dustbin are
# d_total times their shares of the total; and the old scale gets g / 2, its mates' d_weight, and a part of d_dustbin.
@triton.jit(do_not_specialize=_COUNTS)
def sinkhorn_backward_kernel(
    logits: tl.tensor,
    mates: tl.tensor,
    log_open: tl.tensor,
    bounds: tl.tensor,
    scales: tl.tensor,
    masses: tl.tensor,
    d_mate: tl.tensor,
    d_open: tl.tensor,
    d_last_scale: tl.tensor,
    d_scales: tl.tensor,
    d_dustbins: tl.tensor,
    d_logits: tl.tensor,
    all_sides: int,
    rounds: int,
    first_phase: int,
    end_phase: int,
    WARM: tl.constexpr,
    KEEP: tl.constexpr,
    PLACES: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The last phase is the start, whose gradient ends in the first row of `d_scales`. Sums start as zeros."""
    first, end, stride = _share(bounds, ROWS)
    set_masses, set_d_dustbins = masses + tl.program_id(0) * (rounds + 1), d_dustbins + tl.program_id(0) * (rounds + 1)
    for steps_back in range(first_phase, tl.minimum(end_phase, rounds)):
        step, last = rounds - 1 - steps_back, steps_back == 0
        now, d_now = scales + step * all_sides, d_scales + step * all_sides
        later_d_dustbin = tl.load(set_d_dustbins + step + 1, volatile=True)
        later_log_mass, d_dustbin = tl.log(tl.load(set_masses + step + 1)), 0.0
        dustbin = tl.load(log_open + tl.program_id(0)) - tl.log(tl.load(set_masses + step))
        for block in range(first, end, stride):
            sides = block + tl.arange(0, ROWS)
            live = sides < end
            others = load(mates + sides * KEEP, live, 0, PLACES, KEEP)
            real = live[:, None] & (tl.arange(0, PLACES) < KEEP)[None, :]
            weights = _logits(logits, sides, live, KEEP, PLACES) + tl.load(now + others, real, other=0.0)
            scale = tl.load(now + all_sides + sides, live, other=0.0)
            total = tl.load(now + sides, live, other=float("inf")) - 2 * scale
            if last:
                g = tl.load(d_last_scale + sides, live, other=0.0)
                direct = load(d_mate + sides * KEEP, live, 0, PLACES, KEEP)
                direct_open = tl.load(d_open + sides, live, other=0.0)
            else:
                g = _fresh(d_now + all_sides + sides, live) + _through_dustbin(scale, later_log_mass, later_d_dustbin)
                direct, direct_open = tl.zeros([ROWS, PLACES], tl.float32), tl.zeros([ROWS], tl.float32)
            d_total = -g / 2 - tl.sum(direct, 1) - direct_open
            d_weights = direct + d_total[:, None] * tl.exp(weights - total[:, None])
            d_dustbin += tl.sum(direct_open + d_total * tl.exp(dustbin - total), 0)
            tl.atomic_add(d_now + sides, g / 2, live, sem="relaxed")
            tl.atomic_add(d_now + others, d_weights, real, sem="relaxed")
            so_far = load(d_logits + sides * KEEP, live & (steps_back > 0), 0, PLACES, KEEP)
            store(d_logits + sides * KEEP, live, 0, so_far + d_weights, KEEP)
        tl.atomic_add(set_d_dustbins + step, d_dustbin)
        tl.debug_barrier()

    log_mass, d_dustbin = tl.log(tl.load(set_masses)), tl.load(set_d_dustbins, volatile=True)
    for block in range(first, tl.where(end_phase > rounds, end, 0), stride):
        sides = block + tl.arange(0, ROWS)
        live = sides < end
        scale = tl.load(scales + sides, live, other=0.0)
        g = _fresh(d_scales + sides, live) + _through_dustbin(scale, log_mass, d_dustbin)
        d_weights = load(d_logits + sides * KEEP, live, 0, PLACES, KEEP)
        tl.debug_barrier()  # several threads may hold one side's g, and all must read it before one writes it
        if WARM:
            tl.store(d_scales + sides, g, live)
        else:
            shares = tl.exp(_logits(logits, sides, live, KEEP, PLACES) + 2 * scale[:, None])
            d_weights -= tl.where((2 * scale < LOGIT_LIMIT)[:, None], g[:, None] / 2 * shares, 0.0)
        limited = load(logits + sides * KEEP, live, 0, PLACES, KEEP) > LOGIT_LIMIT
        store(d_logits + sides * KEEP, live, 0, tl.where(limited, 0.0, d_weights), KEEP)


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, start: Tensor | None, tables: tuple[Tensor, ...], rounds: int, largest: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        (sides, keep), sets, places = logits.shape, len(tables[1]), triton.next_power_of_2(logits.shape[1])
        scales, masses = logits.new_empty(rounds + 1, sides), logits.new_zeros(sets, rounds + 1)
        log_mate, log_open, ctx.warm = logits.new_empty(sides, keep), logits.new_empty(sides), start is not None
        constants = {"WARM": ctx.warm, "KEEP": keep, "PLACES": places, "ROWS": max(1, _SEAMS_PER_BLOCK // places)}
        programs = triton.cdiv(4 * largest, _SIDES_OF_A_PROGRAM)

        def run(kernel: Any, *tensors: Tensor) -> None:
            for phases in pairwise(range(rounds + 2) if programs > 1 else (0, rounds + 1)):
                launch.target.run(kernel, (sets, programs), *tensors, sides, rounds, *phases, **constants, **_THREADS)

        run(sinkhorn_kernel, logits, *tables, logits if start is None else start, scales, masses, log_mate, log_open)
        ctx.run = run
        ctx.save_for_backward(logits, *tables, scales, masses)
        return log_mate, log_open, scales[-1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        logits, *_, scales, masses = saved = ctx.saved_tensors
        d_scales, d_dustbins, d_logits = (
            torch.zeros_like(scales),
            torch.zeros_like(masses),
            logits.new_empty(logits.shape),
        )
        ctx.run(
            sinkhorn_backward_kernel, *saved, *(one.contiguous() for one in upstream), d_scales, d_dustbins, d_logits
        )
        return d_logits, d_scales[0] if ctx.warm else None, None, None, None


def sinkhorn(
    logits: Tensor, mates: Tensor, log_open: Tensor, bounds: Tensor, largest: int, rounds: int, start: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The log chances of each mate and of the dustbin, and the last scales.

    `logits` and `mates` are [sides, keep], and `log_open` is [sets]. The offsets `bounds` [sets + 1] and the size of
    the `largest` set count pieces.
    """
    if logits.dim() != 2 or mates.shape != logits.shape or len(bounds) != len(log_open) + 1 or rounds < 1:
        raise ValueError("Sinkhorn needs a mate for each logit, a dustbin for each set, and at least one round")
    if logits.dtype != torch.float32:
        raise ValueError("Sinkhorn needs fp32 logits")
    tables = (mates.contiguous(), log_open.contiguous(), bounds)
    return _Sinkhorn.apply(logits.contiguous(), None if start is None else start.contiguous(), tables, rounds, largest)
