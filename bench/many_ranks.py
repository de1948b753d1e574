"""One real rank of a large job, and the data plan of all: python -m bench.many_ranks RANKS [KEY=VALUE]...

Torch's fake process group moves no data. So this shows what a rank holds and sends, and nothing of the network's speed.
"""

import os
import sys
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from posdiff.config.loading import load_run_config
from posdiff.config.run import RunConfig
from posdiff.io.partition import Partition
from posdiff.io.shards import Shard
from posdiff.io.sources import Source
from posdiff.nn.batch import collate
from posdiff.nn.hardware import tune_process
from posdiff.training import preparation
from posdiff.training.checkpoint import CheckpointWriter
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine, MicroBatch
from posdiff.training.loader import Loader
from posdiff.training.meter import peak_memory
from posdiff.training.plan import plan
from posdiff.training.streams import fresh_streams

SETTINGS = ["puzzle/best_cpu", "task.grids=4x4", "data={train: 'bundled:train', val: null, budget: 16}"]
SHARDS, SHARD_SAMPLES = 24_000, 500


class Traffic(TorchDispatchMode):
    """Counts the collectives, and the bytes of the largest tensor in each."""

    def __init__(self) -> None:
        super().__init__()
        self.calls, self.bytes = Counter[str](), Counter[str]()

    def __torch_dispatch__(self, operation: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        if operation.namespace == "c10d":
            self.calls[name := operation.overloadpacket.__name__.strip("_")] += 1
            self.bytes[name] += max(one.nbytes for one in tree_leaves(arguments) if isinstance(one, torch.Tensor))
        return operation(*arguments, **(options or {}))


def one_rank(config: RunConfig, ranks: int) -> dict[str, Any]:
    os.environ.update(RANK="0", WORLD_SIZE=str(ranks), LOCAL_RANK="0")
    dist.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    cluster = Cluster(0, ranks, torch.device("cpu"), dist.group.WORLD)
    engine = Engine(preparation.initial_model(config, resuming=False), config.train, cluster, micro_batches=1)
    loader = Loader(config, preparation.open_sources(config).train, fresh_streams(config, ranks), 0, ranks)
    batch, truth = collate(loader.take().examples)
    with Traffic() as traffic:
        figures = engine.step([MicroBatch(batch, truth)], ranks * batch.packing.total, 0)
    with tempfile.TemporaryDirectory() as folder:
        files, _ = CheckpointWriter(Path(folder), 2, cluster)._write(Path(folder), engine.state())
        written = sum(Path(folder, name).stat().st_size for name in files)
    return {
        "step taken": not figures["skipped"],
        "peak GiB": peak_memory(cluster.device) / 2**30,
        "planned GiB": plan(config, ranks, 1, 1)["memory_per_rank"] / 2**30,
        "checkpoint MiB of this rank": written / 2**20,
        **{f"{name}: calls, GiB": (calls, traffic.bytes[name] / 2**30) for name, calls in traffic.calls.items()},
    }


def data_plan(config: RunConfig, ranks: int, shards: int = SHARDS) -> dict[str, Any]:
    """Of one epoch."""
    source, streams = Source((Shard("", SHARD_SAMPLES, 0, ""),) * shards), fresh_streams(config, ranks)
    seen, partitions = np.zeros((shards, SHARD_SAMPLES), np.uint8), sum(map(len, streams))
    samples, opened = np.zeros((2, ranks), np.int64)
    for rank in range(ranks):
        numbers = [number for number, _ in chain(*streams[rank::ranks])]
        runs = [run for at in numbers for run in Partition(at, partitions, config.seed, 1).runs(source, epoch=0)]
        for shard, run in runs:
            seen[shard, run.start : run.stop] += 1
        samples[rank], opened[rank] = sum(len(run) for _, run in runs), len({shard for shard, _ in runs})
    return {
        "times that a sample comes": (int(seen.min()), int(seen.max())),
        "samples of a rank": (int(samples.min()), int(samples.max())),
        "most shards that a rank opens": int(opened.max()),
    }


def main(ranks: int, *overrides: str) -> None:
    config = load_run_config([*SETTINGS, f"train.global_budget={16 * ranks}", *overrides])
    tune_process(keeps_memory=config.train.zero < 3)
    for name, value in (one_rank(config, ranks) | data_plan(config, ranks)).items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
