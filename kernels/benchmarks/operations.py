"""Attention and the DDIM step: Triton on a GPU, and on a CPU whatever posdiff uses there."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.peers import Attention, attention_peers
from benchmarks.timing import Row, Timer
from posdiff.core.backend import Backend
from posdiff.diffusion.schedule import Schedule
from posdiff.nn import ops
from posdiff.nn.ragged import Packing

HEADS = 8
MIXED = (36, 36, 64, 64, 100, 100, 144, 144)


def _backend(timer: Timer) -> Backend:
    return "triton" if timer.device.type == "cuda" else "auto"


def attention_rows(timer: Timer) -> Iterator[Row]:
    mixed = timer.size([3, 5], MIXED, sorted(MIXED * 8))
    for name, sizes, head_size in (
        ("slots", [2 * size for size in mixed], 64),
        ("mixed", mixed, 32),
        ("mixed_wide", mixed, 144),
        ("stories", [5] * timer.size(2, 512, 4096), 32),
        ("900", [timer.size(9, 900, 900)], 32),
    ):
        yield from _attention_race(timer, name, Packing(sizes, timer.device), head_size)


def _attention_race(timer: Timer, name: str, packing: Packing, head_size: int) -> Iterator[Row]:
    """One whole layer after its projection: attention, skip and GELU."""
    heads = timer.size(1, HEADS, HEADS)
    given = torch.randn(5, packing.total, heads, head_size, device=timer.device).to(timer.dtype)
    operands = {dtype: [x.to(dtype).requires_grad_() for x in given] for dtype in (torch.float32, timer.dtype)}

    def layer(peer: Attention | None, backward: bool, dtype: torch.dtype = timer.dtype) -> Tensor:
        q, k, v, skip, upstream = operands[dtype]
        with torch.set_grad_enabled(backward):
            out = F.gelu(peer(q, k, v) + skip) if peer else ops.attend(q, k, v, packing, _backend(timer), skip, True)
        return torch.autograd.grad(out, (q, k, v, skip), upstream)[1] if backward else out

    peers = attention_peers(packing, heads, head_size, timer.dtype)
    flops = 4 * heads * head_size * sum(size**2 for size in packing.sizes)
    for backward, label, work in ((False, "forward", flops), (True, "backward", 3 * flops)):
        others = {key: partial(layer, peer, backward) for key, peer in peers.items()}
        reference = partial(layer, peers["padded_sdpa"], backward, torch.float32)
        yield from timer.race(f"attention_{name}_{label}", partial(layer, None, backward), others, reference, work)


def ddim_rows(timer: Timer) -> Iterator[Row]:
    packing = Packing([144] * timer.size(1, 256, 256), timer.device)
    alpha_bars, t = Schedule(300).alpha_bars(timer.device), torch.randint(10, 300, (len(packing),), device=timer.device)
    x_t, x_0 = torch.randn(2, packing.total, 2, device=timer.device)

    def formula() -> Tensor:
        now, later = (alpha_bars[step[packing.set_of], None] for step in (t, t - 10))
        return later.sqrt() * x_0 + (1 - later).sqrt() * (x_t - now.sqrt() * x_0) / (1 - now).sqrt()

    ours = partial(ops.ddim_step, _backend(timer), x_t, x_0, alpha_bars, t, t - 10, packing.set_of, False)
    yield from timer.race("ddim", ours, {"formula": formula}, formula)
