"""A rank's peak memory through training, validation, saving and resuming, beside `posdiff plan`'s; and how long a
checkpoint holds training up: python -m bench.sharding SIZE:RANKS:STAGE...
"""

import atexit
import json
import re
import sys
import tempfile
import time

from bench.launching import deepspeed
from posdiff.cli import main
from posdiff.config.loading import load_run_config
from posdiff.nn.hardware import default_device
from posdiff.training.loop import Loop
from posdiff.training.meter import peak_memory
from posdiff.training.plan import plan

SETTINGS = [
    "puzzle/best_cpu", "task.grids=4x4", "method.steps=1", "train={global_budget: null, checkpoint_every: 1}",
    "data={train: 'bundled:train', val: 'bundled:val', val_limit: 1, budget: 16}",
]  # fmt: skip
GIB = 2**30


def measure(size: str, ranks: int, stage: int) -> None:
    settings = [*SETTINGS, f"method.size={size}", f"train.zero={stage}"]
    with tempfile.TemporaryDirectory() as folder:
        runs = [[*settings, f"train.steps={steps}", f"out={folder}/run"] for steps in (1, 3)]
        outputs = [deepspeed(ranks, [__file__, *arguments]) for arguments in runs]
    first, resumed = ([json.loads(line) for line in re.findall(r'{"peak".*?}', output)] for output in outputs)
    peak = max(one["peak"] for one in first + resumed)
    standing, whole = (max(one[key] for one in resumed) for key in ("standing", "whole"))
    planned = plan(load_run_config(settings), ranks, 1, 1)["memory_per_rank"]
    print(
        f"{size} on {ranks} rank(s) under ZeRO {stage}: peak {peak / GIB:.2f} GiB, planned {planned / GIB:.2f}; "
        f"a checkpoint takes {whole:.2f} s, and training stands still for {standing:.2f} s"
    )


def train_as_one_rank(*arguments: str) -> None:
    """Times the last checkpoint, as if training went on. Its files are written with the cores to themselves."""
    save, seconds = Loop.save, {}

    def timed_save(self: Loop, wait: bool = True) -> None:
        self.checkpoints.finish()
        began = time.perf_counter()
        save(self, wait=False)
        seconds["standing"] = time.perf_counter() - began
        if wait:
            self.checkpoints.finish()
            seconds["whole"] = time.perf_counter() - began

    Loop.save = timed_save  # type: ignore[method-assign]
    atexit.register(lambda: print(json.dumps({"peak": peak_memory(default_device()), **seconds}), flush=True))
    main(["train", *arguments])


if __name__ == "__main__":
    if sys.argv[1].startswith("--local_rank"):
        train_as_one_rank(*sys.argv[2:])
    else:
        for name, count, zero in (case.split(":") for case in sys.argv[1:]):
            measure(name, int(count), int(zero))
