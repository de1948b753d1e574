"""This process's place among the ranks, and how they agree on things."""

import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import torch
import torch.distributed as dist

from posdiff.core.cores import usable_cores
from posdiff.core.errors import InputError, first_line
from posdiff.io import pulse

T = TypeVar("T")

# The watchdog says when to give up, so torch must not. A dead rank is noticed at once: its socket closes.
_PATIENCE = timedelta(days=20)


class RankInfo(NamedTuple):
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> "RankInfo":
        if "RANK" in env and "WORLD_SIZE" in env:
            local_ranks = env.get("LOCAL_SIZE") or env.get("LOCAL_WORLD_SIZE") or 1
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), int(env.get("LOCAL_RANK", 0)), int(local_ranks))
        if "OMPI_COMM_WORLD_SIZE" in env:  # before SLURM's, as mpirun starts one srun task a node
            return cls(*(int(env[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")))
        if "SLURM_STEP_NUM_TASKS" in env:  # set by srun, but not in a batch script's own shell
            runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_STEP_TASKS_PER_NODE", "1"))  # such as 4(x2),2
            per_node = [tasks for tasks, nodes in runs for _ in range(int(nodes or 1))]
            local_ranks = per_node[min(int(env.get("SLURM_NODEID", 0)), len(per_node) - 1)]
            return cls(
                int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_LOCALID"]), int(local_ranks)
            )
        return cls()

    def threads(self, env: Mapping[str, str], cores: int) -> int:
        """More busy threads than cores makes everything many times slower."""
        if "SLURM_CPUS_PER_TASK" in env and "SLURM_STEP_NUM_TASKS" in env:
            return min(cores, int(env["SLURM_CPUS_PER_TASK"]))
        return max(1, cores // self.local_ranks)

    def gpu(self, visible: int) -> int:
        """SLURM may show a task all of the job's GPUs on its node, or only its own."""
        return self.local_rank % visible


def trains_on_gpus(env: Mapping[str, str]) -> bool:
    """Refuses to spend a job's GPU hours on its CPUs, unless told to by DeepSpeed's own variable."""
    if env.get("DS_ACCELERATOR") == "cpu":
        return False
    if torch.cuda.is_available():
        return True
    granted = env.get("SLURM_GPUS_ON_NODE", "0") != "0" or env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS")
    if granted:
        raise InputError(
            f"SLURM gave this job GPUs, but torch {torch.__version__} cannot use CUDA on {platform.node()}: "
            f"{_why_no_cuda()}\nInstall a torch that suits the node's driver, or export DS_ACCELERATOR=cpu to train "
            "without them."
        )
    return False


def _why_no_cuda() -> str:
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return "no device is visible"


@cache
def _host_group(_world: Any) -> Any:
    return dist.new_group(backend="gloo", timeout=_PATIENCE)


@dataclass(frozen=True)
class Cluster:
    rank: int
    ranks: int
    device: torch.device
    host: Any  # a process group on the CPU, so that agreeing never waits for the GPU

    @classmethod
    def join(cls) -> "Cluster":
        info, device = RankInfo.from_environment(os.environ), torch.device("cpu")
        if trains_on_gpus(os.environ):
            device = torch.device("cuda", info.gpu(torch.cuda.device_count()))
            torch.cuda.set_device(device)
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(info.threads(os.environ, usable_cores()))
        if info.ranks > 1 and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise InputError(
                "several ranks need MASTER_ADDR and MASTER_PORT, which slurm/*.sh and deepspeed's own launcher set. "
                "srun, mpirun and `deepspeed --launcher slurm` or `openmpi` do not: export both, or list them in "
                ".deepspeed_env"
            )
        local_rank = device.index if device.type == "cuda" else info.local_rank  # DeepSpeed picks its GPU by this
        os.environ.update(RANK=str(info.rank), WORLD_SIZE=str(info.ranks), LOCAL_RANK=str(local_rank))
        if info.ranks == 1:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        if not dist.is_initialized():  # as it is when a program trains again
            dist.init_process_group(
                "nccl" if device.type == "cuda" else "gloo",
                store=dist.HashStore() if info.ranks == 1 else None,  # alone, it needs no port
                rank=info.rank,
                world_size=info.ranks,
                timeout=_PATIENCE,
            )
        return cls(info.rank, info.ranks, device, _host_group(dist.group.WORLD))

    def side_channel(self) -> Any:
        """The rendezvous store, on a connection that no collective holds up."""
        return dist.distributed_c10d._get_default_store().clone()

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T, source: int = 0) -> T:
        values = [value]
        dist.broadcast_object_list(values, source, self.host, torch.device("cpu"))
        return value if self.rank == source else values[0]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the leader, and nothing on the others."""
        values: list[Any] = [None] * self.ranks * self.is_leader
        dist.gather_object(value, values or None, 0, self.host)
        return values

    def sum(self, numbers: Sequence[int]) -> list[int]:
        totals = torch.tensor(numbers, dtype=torch.int64)
        dist.all_reduce(totals, group=self.host)
        return totals.tolist()

    def raise_on_all(self, error: InputError | None) -> None:
        """The lowest rank's error, if any has one, so that none is left waiting."""
        if self.sum([error is not None])[0]:
            raise self.broadcast(next(filter(None, self.gather(error)), InputError()))

    def on_all(self, work: Callable[[], T]) -> T:
        """This rank's result."""
        result: Any = None
        error = None
        try:
            result = work()
        except InputError as raised:
            error = raised
        pulse.beat()
        self.raise_on_all(error)
        return result

    def on_leader(self, work: Callable[[], T]) -> T | None:
        return self.on_all(lambda: work() if self.is_leader else None)

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader's result, on every rank."""
        return cast(T, self.broadcast(self.on_leader(work)))
