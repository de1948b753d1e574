"""Fair races: outputs are compared first, and the contenders take turns."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

Contender = Callable[[], Any]
Row = dict[str, Any]

_TOLERANCE = {torch.float32: 2e-3, torch.bfloat16: 0.1}  # of the largest value
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 200


def peak_bytes(work: Contender, device: torch.device) -> int:
    """The most that tensors made during `work` take at once."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return int(np.cumsum([0, *(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))]).max())


@dataclass
class Track:
    device: torch.device
    dtype: torch.dtype
    seconds: float  # to spend on each race, beyond its least number of rounds
    ceiling: float = field(init=False)  # FLOP/s of one large matrix product

    def __post_init__(self) -> None:
        side = 8192 if self.device.type == "cuda" else 1536
        matrix = torch.randn(side, side, device=self.device, dtype=self.dtype)
        self.ceiling = 2 * side**3 / min(self.time(lambda: matrix @ matrix) for _ in range(5))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def time(self, work: Contender) -> float:
        wait = torch.cuda.synchronize if self.device.type == "cuda" else lambda: None
        wait()
        start = time.perf_counter()
        work()
        wait()
        return time.perf_counter() - start

    def check(self, name: str, ours: Tensor, theirs: Tensor) -> None:
        error = float((ours.float() - theirs.float()).abs().max() / theirs.abs().max())
        if not error <= _TOLERANCE[self.dtype]:
            raise AssertionError(f"{name}: the outputs differ by {error:.1e} of the largest")

    def race(
        self,
        name: str,
        ours: Contender,
        peers: Mapping[str, Contender],
        flops: float | None = None,
        tensors: bool = True,
        least_rounds: int = _LEAST_ROUNDS,
    ) -> Iterator[Row]:
        """With `tensors`, the contenders' results must agree, and their peak memory is measured."""
        contenders, expected = {"": ours, **peers}, ours()
        for peer, work in peers.items():
            result = work()
            if tensors:
                self.check(f"{name} against {peer}", expected, result)
        memory = {key: peak_bytes(work, self.device) / 2**20 if tensors else None for key, work in contenders.items()}
        rounds: list[list[float]] = []
        while len(rounds) < least_rounds or (np.sum(rounds) < self.seconds and len(rounds) < _MOST_ROUNDS):
            rounds.append([self.time(work) for work in contenders.values()])
        quantiles = dict(zip(contenders, 1e3 * np.quantile(rounds, (0.5, 0.1, 0.9), axis=0).T, strict=True))
        for peer in peers:
            yield {
                "name": name + ("_bf16" if self.dtype == torch.bfloat16 else ""),
                "peer": peer,
                "speedup": quantiles[peer][0] / quantiles[""][0],
                "ms": quantiles[""].tolist(),  # median, 10th and 90th percentile
                "peer_ms": quantiles[peer].tolist(),
                "rounds": len(rounds),
                "mib": memory[""],
                "peer_mib": memory[peer],
                "share_of_ceiling": flops and flops / (quantiles[""][0] / 1e3) / self.ceiling,
            }
