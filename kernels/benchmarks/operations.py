"""Attention and the DDIM step: Triton on a GPU, and on a CPU whatever posdiff uses there."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.peers import Attention, attention_peers
from benchmarks.timing import Row, Track
from posdiff import ops
from posdiff.diffusion.schedule import Schedule
from posdiff.packing import Packing

HEADS = 8
MIXED = (36, 36, 64, 64, 100, 100, 144, 144)


def _backend(track: Track) -> ops.Backend:
    return "triton" if track.device.type == "cuda" else "auto"


def attention_rows(track: Track) -> Iterator[Row]:
    scale = 8 if track.device.type == "cuda" else 1
    mixed = sorted(MIXED * scale)
    for name, sizes, head_size in (
        ("stories", [5] * 512 * scale, 32),
        ("mixed", mixed, 32),
        ("mixed_wide", mixed, 144),
        ("900", [900], 32),
    ):
        yield from _attention_race(track, name, Packing(sizes, track.device), head_size)


def _attention_race(track: Track, name: str, packing: Packing, head_size: int) -> Iterator[Row]:
    """One whole layer after its projection: attention, skip and GELU."""
    *inputs, upstream = (
        torch.randn(packing.total, HEADS, head_size, device=track.device, dtype=track.dtype).requires_grad_()
        for _ in range(5)
    )
    q, k, v, skip = inputs

    def layer(peer: Attention | None, backward: bool) -> Tensor:
        with torch.set_grad_enabled(backward):
            out = F.gelu(peer(q, k, v) + skip) if peer else ops.attend(q, k, v, packing, _backend(track), skip, True)
        return torch.autograd.grad(out, inputs, upstream)[1] if backward else out

    peers = attention_peers(packing, HEADS, head_size, track.dtype)
    for optional in peers.keys() & {"varlen", "flex"}:
        try:
            layer(peers[optional], True)
        except Exception as error:  # they refuse some head sizes and cards, each in its own way
            print(f"{name}: leaving out {optional}: {str(error)[:100]}", file=sys.stderr)
            del peers[optional]
    flops = 4 * HEADS * head_size * sum(size**2 for size in packing.sizes)
    for backward, label, work in ((False, "forward", flops), (True, "backward", 3 * flops)):
        others = {key: partial(layer, peer, backward) for key, peer in peers.items()}
        yield from track.race(f"attention_{name}_{label}", partial(layer, None, backward), others, work)


def ddim_rows(track: Track) -> Iterator[Row]:
    packing = Packing([144] * 256, track.device)
    alpha_bars, t = Schedule(300).alpha_bars(track.device), torch.randint(10, 300, (256,), device=track.device)
    x_t, x_0 = torch.randn(2, packing.total, 2, device=track.device)

    def formula() -> Tensor:
        now, later = (alpha_bars[step[packing.set_of], None] for step in (t, t - 10))
        return later.sqrt() * x_0 + (1 - later).sqrt() * (x_t - now.sqrt() * x_0) / (1 - now).sqrt()

    ours = partial(ops.ddim_step, _backend(track), x_t, x_0, alpha_bars, t, t - 10, packing.set_of, False)
    yield from track.race("ddim", ours, {"formula": formula})
