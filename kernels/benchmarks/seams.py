"""The seam head's two kernels against their twins. On a CPU posdiff runs the twins, so there is nothing to race."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import Row, Timer
from posdiff.core.backend import Backend
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.candidates import SideCodes, seam_candidates
from posdiff.puzzle.seams.sinkhorn import symmetric_sinkhorn


def seam_rows(timer: Timer) -> Iterator[Row]:
    if timer.device.type == "cuda":
        mixed = timer.size([4, 9], None, sorted([64, 100, 144, 256] * 7))
        yield from _races(timer, "mixed", mixed, 16, backward=True)
        yield from _races(timer, "turned", mixed, 16, backward=True, every_turned=7)
        yield from _races(timer, "3000", timer.size([12], None, [3000]), 48, backward=False)


def _races(
    timer: Timer, name: str, sizes: list[int], keep: int, backward: bool, every_turned: int = 0
) -> Iterator[Row]:
    turned = [bool(every_turned) and number % every_turned == 0 for number in range(len(sizes))]
    packing, size = Packing(sizes, timer.device), timer.size(32, None, 784)  # what puzzle/best gives 32 px
    query, key = torch.rand(2, packing.total, 4, size, device=timer.device) ** 8
    codes = SideCodes(*(x.requires_grad_(backward) for x in (query, key, *torch.rand_like(query[..., :2]).unbind(2))))

    def candidates(backend: Backend) -> Tensor:
        total = seam_candidates(codes, packing, turned, keep, backend).log_total
        return torch.autograd.grad(total.sum(), codes)[1] if backward else total

    mates, logits, _ = seam_candidates(codes, packing, turned, keep, "torch")
    logits, log_open = logits.detach().requires_grad_(backward), packing.tensor(sizes).sqrt().mul(4).log()

    def sinkhorn(backend: Backend) -> Tensor:
        chances = symmetric_sinkhorn(logits, mates, log_open, packing, backend, rounds=8).log_open
        return torch.autograd.grad(chances.sum(), logits)[0] if backward else chances

    for work in (candidates, sinkhorn):
        twin = partial(work, "torch")
        yield from timer.race(f"{work.__name__}_{name}", partial(work, "triton"), {"twin": twin}, reference=twin)
