"""The slot head on one large set: Sinkhorn, the loss and the product with the features, forward and backward."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import Row, Timer, peak_bytes
from posdiff.nn.ops.slot_head import Head, Matching, slot_head

MATCH_SIZE = 64


def _work(timer: Timer, slots: int, head: Callable[..., Head]) -> Callable[[], Tensor]:
    generator, width = torch.Generator().manual_seed(0), timer.size(8, 320, 768)  # of `small`, and of `base`
    query, key, values, upstream = (
        (torch.randn(1, slots, size, generator=generator) / 2).to(timer.device).requires_grad_()
        for size in (MATCH_SIZE, MATCH_SIZE, width, width)
    )
    looks = torch.stack([torch.randperm(slots, generator=generator), torch.arange(slots)])[:, None].to(timer.device)
    matching = Matching(looks.new_tensor([[0, slots]]), torch.zeros_like(looks))

    def work() -> Tensor:
        _, _, loss, mixed = head(query, key, None, matching, looks=looks, values=values)
        return torch.autograd.grad([loss.sum(), mixed], (query, key, values), [None, upstream])[1]

    return work


def slot_head_rows(timer: Timer) -> Iterator[Row]:
    slots, dense = timer.size(9, 4096, 4096), partial(slot_head, backend="torch")
    ours = partial(slot_head, backend="triton" if timer.device.type == "cuda" else "auto")
    peers = {"dense": _work(timer, slots, dense)}
    if not timer.small:
        peers["compiled"] = _work(timer, slots, torch.compile(dense, dynamic=False))
    yield from timer.race("slot_head", _work(timer, slots, ours), peers, peers["dense"])
    peaks = {
        count: peak_bytes(_work(timer, count, ours), timer.device) / 2**20 for count in (slots // 2, slots, 2 * slots)
    }
    yield {"name": "slot_head_memory", "mib_by_slots": peaks}
