"""Fair races: outputs are compared first, and the contenders take turns."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from posdiff.core.errors import first_line
from posdiff_kernels.linear import product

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


def _difference(result: Any, expected: Any) -> float:
    result, expected = (torch.as_tensor(one).detach().float() for one in (result, expected))
    return float((result - expected).abs().max() / expected.abs().max())


@dataclass
class Timer:
    device: torch.device
    dtype: torch.dtype
    seconds: float  # to spend on each race, beyond its least number of rounds
    small: bool = False  # a rehearsal: tiny sizes and one round, whose times mean nothing
    ceiling: float = field(init=False)  # FLOP/s of one large matrix product, by the quickest library

    def __post_init__(self) -> None:
        side = self.size(small=64, cpu=1536, gpu=8192)
        matrix = torch.randn(side, side, device=self.device, dtype=self.dtype)
        ways: list[Any] = [torch.mm, *[product] * (matrix.is_cpu and self.dtype == torch.float32)]
        self.ceiling = 2 * side**3 / min(self.time(partial(way, matrix, matrix)) for way in ways * 5)

    def size(self, small: Any, cpu: Any, gpu: Any) -> Any:
        return small if self.small else gpu if self.device.type == "cuda" else cpu

    def autocast(self, exact: bool = False) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16 and not exact)

    def time(self, work: Contender) -> float:
        if self.device.type != "cuda":
            began = time.perf_counter()
            work()
            return time.perf_counter() - began
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize(self.device)
        start.record()
        work()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3

    def race(
        self,
        name: str,
        ours: Contender,
        peers: Mapping[str, Contender],
        reference: Contender | None = None,
        flops: float | None = None,
        memory: bool = True,
        least_rounds: int = _LEAST_ROUNDS,
    ) -> Iterator[Row]:
        """A row for each peer. All are judged by `reference`, an fp32 result; without one, by ours.

        If ours is wrong the race has `failed`. A peer that cannot run is `left_out`, and one that is merely less
        exact is timed all the same, with its `peer_difference` on record.
        """
        name += "_bf16" if self.dtype == torch.bfloat16 else ""
        try:
            expected = (reference or ours)()
            if reference and not (error := _difference(ours(), expected)) <= _TOLERANCE[self.dtype]:
                raise AssertionError(f"our output differs from the reference by {error:.1e} of the largest")
            differences = {}
            for peer, work in peers.items():
                try:
                    differences[peer] = _difference(work(), expected)
                except Exception as refusal:  # head sizes, cards and memory: each refuses in its own way
                    yield {"name": name, "peer": peer, "left_out": first_line(refusal)}
            contenders = {"": ours} | {peer: peers[peer] for peer in differences}
            peaks = {key: peak_bytes(work, self.device) / 2**20 if memory else None for key, work in contenders.items()}
            rounds = self._rounds(contenders, least_rounds)
        except Exception as error:
            yield {"name": name, "failed": first_line(error)}
            return
        quantiles = dict(zip(contenders, 1e3 * np.quantile(rounds, (0.5, 0.1, 0.9), axis=0).T, strict=True))
        for peer, difference in differences.items():
            yield {
                "name": name,
                "peer": peer,
                "speedup": quantiles[peer][0] / quantiles[""][0],
                "ms": quantiles[""].tolist(),  # median, 10th and 90th percentile
                "peer_ms": quantiles[peer].tolist(),
                "rounds": len(rounds),
                "mib": peaks[""],
                "peer_mib": peaks[peer],
                "share_of_ceiling": flops and flops / (quantiles[""][0] / 1e3) / self.ceiling,
                "peer_difference": difference,
                "peer_agrees": difference <= _TOLERANCE[self.dtype],
            }

    def _rounds(self, contenders: Mapping[str, Contender], least: int) -> list[list[float]]:
        rounds: list[list[float]] = []
        while len(rounds) < least or (np.sum(rounds) < self.seconds and len(rounds) < _MOST_ROUNDS):
            rounds.append([self.time(work) for work in contenders.values()])
            if self.small:
                break
        return rounds
