"""The seam head's two kernels against their twins. On a CPU posdiff runs the twins, so there is nothing to race."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import Row, Track
from posdiff.core.backend import Backend
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.candidates import SideCodes, seam_candidates
from posdiff.puzzle.seams.sinkhorn import symmetric_sinkhorn


def seam_rows(track: Track) -> Iterator[Row]:
    if track.device.type == "cuda":
        yield from _races(track, "mixed", track.size([4, 9], None, sorted([64, 100, 144, 256] * 7)), 16, backward=True)
        yield from _races(track, "3000", track.size([12], None, [3000]), 48, backward=False)


def _races(track: Track, name: str, sizes: list[int], keep: int, backward: bool) -> Iterator[Row]:
    packing, size = Packing(sizes, track.device), track.size(32, None, 784)  # what puzzle/best gives 32 px
    query, key = torch.rand(2, packing.total, 4, size, device=track.device) ** 8
    codes = SideCodes(*(x.requires_grad_(backward) for x in (query, key, *torch.rand_like(query[..., :2]).unbind(2))))

    def candidates(backend: Backend) -> Tensor:
        total = seam_candidates(codes, packing, [False] * len(sizes), keep, backend).log_total
        return torch.autograd.grad(total.sum(), codes)[1] if backward else total

    mates, logits, _ = seam_candidates(codes, packing, [False] * len(sizes), keep, "torch")
    logits, log_open = logits.detach().requires_grad_(backward), packing.tensor(sizes).sqrt().mul(4).log()

    def sinkhorn(backend: Backend) -> Tensor:
        chances = symmetric_sinkhorn(logits, mates, log_open, packing, backend, rounds=8).log_open
        return torch.autograd.grad(chances.sum(), logits)[0] if backward else chances

    for work in (candidates, sinkhorn):
        twin = partial(work, "torch")
        yield from track.race(f"{work.__name__}_{name}", partial(work, "triton"), {"twin": twin}, reference=twin)
