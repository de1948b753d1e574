"""The loader's speed and memory, and two ranks against one: python -m bench.training PUZZLE_SHARDS"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from posdiff.config.loading import load_run_config
from posdiff.io.sources import open_source
from posdiff.io.stream import Cursor
from posdiff.training.loader import Loader

SETTINGS = ["puzzle/cpu", "data.val=null", "train.steps=60", "train.log_every=10"]


def stream_one_epoch(shards: str, copies: int) -> None:
    config, source = (
        load_run_config([*SETTINGS, "data.workers=0", "data.shuffle=100"]),
        open_source([shards] * copies, None),
    )
    loader, seen, peak, start = Loader(config, source, [(0, Cursor())], 1), 0, 0, time.perf_counter()
    while seen < len(source):
        seen += len(loader.take().examples)
        peak = max(peak, psutil.Process().memory_info().rss)
    print(f"{len(source)} samples: {seen / (time.perf_counter() - start):.0f} a second, peak {peak / 2**20:.0f} MiB")


def train(shards: str, ranks: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        launcher = [str(Path(sys.executable).with_name("deepspeed")), "--num_accelerators", str(ranks), "train.py"]
        subprocess.run([*launcher, *SETTINGS, f"data.train={shards}", f"out={out}"], check=True, capture_output=True)
        rows = [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()[1:]]
    speed, wait = (np.median([row[key] for row in rows]) for key in ("elements_per_second", "data_wait"))
    print(f"{ranks} rank(s): {speed:.0f} pieces a second, waiting on data for {wait:.1%} of the time")


if __name__ == "__main__":
    for times in (1, 10):
        stream_one_epoch(sys.argv[1], times)
    for count in (1, 2):
        train(sys.argv[1], count)
