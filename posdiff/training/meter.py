"""The figures of the steps since the last logged row, over all ranks."""

import resource
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from posdiff.training.cluster import Cluster


class _OfRank(NamedTuple):
    sums: dict[str, float]
    waited: float  # seconds, for data
    forward: float  # seconds. The backward pass waits for the other ranks, so it says nothing of who is slow.
    peak_memory: int


def peak_memory(device: torch.device) -> int:
    """Bytes: of a GPU's tensors, or else of the whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Meter:
    def __init__(
        self, cluster: Cluster, sums: Mapping[str, float], flops_per_element: float, peak_flops: float
    ) -> None:
        """`sums` are a checkpoint's. `peak_flops` is of one rank."""
        self.cluster, self.flops_per_element, self.peak_flops = cluster, flops_per_element, peak_flops
        self.restart()
        self.sums: dict[str, Any] = dict(sums) if cluster.is_leader else {}

    def restart(self) -> None:
        self.sums, self.began = {}, time.perf_counter()
        self.steps, self.elements, self.waited, self.forward = 0, 0, 0.0, 0.0

    def add_step(self, figures: Mapping[str, Tensor], elements: int, forward_seconds: float) -> None:
        self.sums |= {name: self.sums.get(name, 0.0) + value for name, value in figures.items()}
        self.steps, self.elements, self.forward = (
            self.steps + 1,
            self.elements + elements,
            self.forward + forward_seconds,
        )

    def leave_out(self, seconds: float) -> None:
        self.began += seconds

    def _of_ranks(self) -> tuple[list[_OfRank], dict[str, float]]:
        """On the leader: each rank's figures, and the sums of all."""
        sums = {name: float(value) for name, value in self.sums.items()}
        ranks, totals = (
            self.cluster.gather(_OfRank(sums, self.waited, self.forward, peak_memory(self.cluster.device))),
            Counter[str](),
        )
        for rank in ranks:
            totals.update(rank.sums)
        return ranks, dict(totals)

    def totals(self) -> dict[str, float]:
        """On the leader. All ranks must call this together."""
        return self._of_ranks()[1]

    def row(self, steps: int, steps_left: int) -> dict[str, Any]:
        """Means over the `steps` since the last row, which may reach back before a restart. Likewise collective."""
        ranks, totals = self._of_ranks()
        return self.cluster.from_leader(lambda: self._row(ranks, totals, steps, steps_left))

    def _row(self, ranks: list[_OfRank], totals: dict[str, float], steps: int, steps_left: int) -> dict[str, Any]:
        seconds, skipped = time.perf_counter() - self.began, round(totals.pop("skipped", 0))
        return {name: total / (steps - skipped) if steps > skipped else None for name, total in totals.items()} | {
            "skipped_steps": skipped,
            "step_seconds": seconds / self.steps,
            "eta_seconds": steps_left * seconds / self.steps,
            "elements_per_second": self.elements / seconds,
            "mfu": self.elements * self.flops_per_element / (seconds * self.peak_flops * len(ranks)),
            "peak_memory": max(rank.peak_memory for rank in ranks),
            "data_wait": max(rank.waited for rank in ranks) / seconds,
            "slowest_rank": max(range(len(ranks)), key=lambda at: ranks[at].waited + ranks[at].forward),
        }
