"""For how much of a training step, with its loader and optimiser, the GPU has a kernel or a copy running."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, supported_activities

from bench.recipes import RECIPES, recipe
from benchmarks.timing import Row, Timer
from posdiff.config.loading import load_run_config
from posdiff.nn.batch import collate
from posdiff.nn.flops import TrainingFlops, peak_flops
from posdiff.nn.hardware import cudnn_settings
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine, MicroBatch
from posdiff.training.loader import Loader
from posdiff.training.preparation import open_sources
from posdiff.training.streams import fresh_streams


def covered(spans: Iterable[tuple[int, int]]) -> int:
    """The length of the union of (start, end) spans."""
    total = reached = 0
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return total


def busy_rows(timer: Timer) -> Iterator[Row]:
    if timer.device.type == "cuda":
        cluster = Cluster.join()
        for name in RECIPES:
            with cudnn_settings():
                yield _measure(name, cluster, timer)
        torch.distributed.destroy_process_group()


def _measure(name: str, cluster: Cluster, timer: Timer) -> Row:
    config, steps = load_run_config(recipe(name, timer.small)), timer.size(1, None, 30)
    counted = config.build("torch").to(cluster.device)
    engine = Engine(config.build(config.backend), config.train, cluster, micro_batches=1)
    loader = Loader(config, open_sources(config).train, fresh_streams(config, 1)[:1], 0, 1)

    def train() -> tuple[float, float, int]:
        began, waited, pieces = time.perf_counter(), 0.0, 0
        for step in range(steps):
            asked = time.perf_counter()
            examples = loader.take().examples
            waited += time.perf_counter() - asked
            batch, truth = collate(examples, cluster.device)
            engine.step([MicroBatch(batch, truth)], batch.packing.total, step)
            pieces += batch.packing.total
        torch.cuda.synchronize()
        return time.perf_counter() - began, waited, pieces

    with closing(loader):
        batch, truth = collate(loader.take().examples, cluster.device)
        with TrainingFlops() as flops:
            counted(batch, truth)
        for _ in range(
            timer.size(1, None, 3)
        ):  # compiles the kernels, records the graphs, and uses up the workers' lead
            train()
        seconds, waited, pieces = train()
        with profile(activities={ProfilerActivity.CUDA} & supported_activities() or None) as profiler:
            profiled = train()[0]
    events = [one for one in profiler.profiler.kineto_results.events() if one.device_type() == DeviceType.CUDA]
    busy = covered((one.start_ns(), one.end_ns()) for one in events if not one.is_user_annotation()) / 1e9
    return {
        "name": f"{name}_step",
        "step_ms": 1e3 * seconds / steps,
        "mfu": flops.total * pieces / batch.packing.total / seconds / peak_flops(cluster.device, bf16=True),
        "gpu_busy": busy / profiled if events else None,
        "data_wait": waited / seconds,
        "kernels_per_step": len(events) / steps,
    }
