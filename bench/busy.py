"""For how much of a training step, with its loader and optimiser, the GPU has a kernel or a copy running."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, supported_activities

from bench.recipes import RECIPES, recipe
from benchmarks.timing import Row, Track
from posdiff.config.loading import load_run_config
from posdiff.nn.batch import collate
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine
from posdiff.training.loader import Loader
from posdiff.training.preparation import open_sources
from posdiff.training.resume import Progress


def covered(spans: Iterable[tuple[int, int]]) -> int:
    """The length of the union of (start, end) spans."""
    total = reached = 0
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return total


def busy_rows(track: Track) -> Iterator[Row]:
    if track.device.type == "cuda":
        cluster = Cluster.join()
        for name in RECIPES:
            yield _measure(name, cluster, track)
        torch.distributed.destroy_process_group()


def _measure(name: str, cluster: Cluster, track: Track) -> Row:
    config, steps = load_run_config(recipe(name, track.small)), track.size(1, None, 30)
    engine = Engine(config.build(config.backend), config.train, cluster)
    loader = Loader(config, open_sources(config).train, Progress.fresh(config, 1, "").lanes[0], 1)

    def train() -> tuple[float, float]:
        began, waited = time.perf_counter(), 0.0
        for step in range(steps):
            asked = time.perf_counter()
            examples = loader.take().examples
            waited += time.perf_counter() - asked
            batch, truth = collate(examples, cluster.device)
            engine.step([(batch, truth)], batch.packing.total, step)
        torch.cuda.synchronize()
        return time.perf_counter() - began, waited

    with closing(loader):
        train()  # compiles the kernels, and uses up what the workers had prepared
        with profile(activities={ProfilerActivity.CUDA} & supported_activities() or None) as profiler:
            seconds, waited = train()
    events = [one for one in profiler.profiler.kineto_results.events() if one.device_type() == DeviceType.CUDA]
    busy = covered((one.start_ns(), one.end_ns()) for one in events if not one.is_user_annotation()) / 1e9
    return {
        "name": f"{name}_step",
        "step_ms": 1e3 * seconds / steps,
        "gpu_busy": busy / seconds if events else None,
        "data_wait": waited / seconds,
        "kernels_per_step": len(events) / steps,
    }
