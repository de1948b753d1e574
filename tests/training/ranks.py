"""Runs many trainings in one launch, since starting DeepSpeed is slow: ranks.py PLAN.json RESULTS.json"""

import errno
import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import torch

from posdiff import InputError
from posdiff.config.loading import load_run_config
from posdiff.diffusion.positional import Positional
from posdiff.io.console import show_notes
from posdiff.nn.hardware import tune_process
from posdiff.training.cluster import Cluster
from posdiff.training.engine import Engine
from posdiff.training.session import train
from posdiff.training.stopping import Stopped, StopRequest
from posdiff.training.watchdog import Watchdog


def run(case, cluster):
    """A case may, at a given step and on one rank only: be told to stop, meet a NaN, or fill the disk."""
    stop, step_of, forward_of, now = StopRequest(), Engine.step, Positional.forward, [0]

    def step(engine, batches, count, number):
        now[0] = number + 1
        if now[0] == case.get("stop_at") and cluster.rank == cluster.ranks - 1:
            stop.signal_number = signal.SIGUSR1
        if now[0] == case.get("disk_full_at") and cluster.rank == cluster.ranks - 1:
            patches.enter_context(patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")))
        return step_of(engine, batches, count, number)

    def forward(model, batch, truth):
        loss, last = forward_of(model, batch, truth), cluster.rank == cluster.ranks - 1
        if last and now[0] == case.get("nan_gradient_at"):
            return loss + (0 * loss).sqrt()  # the same value
        return loss * (torch.nan if last and now[0] == case.get("nan_at") else 1)

    with ExitStack() as patches:
        if "largest_file" in case:
            patches.enter_context(patch("posdiff.training.best._LARGEST_FILE_UNDER_ZERO_3", case["largest_file"]))
        patches.enter_context(patch.object(Engine, "step", step))
        patches.enter_context(patch.object(Positional, "forward", forward))
        try:
            train(load_run_config(case["arguments"]), cluster, Watchdog(cluster.rank, cluster.ranks, 600, stop))
        except (InputError, Stopped) as error:
            return str(error)
    return "finished"


if __name__ == "__main__":
    show_notes()
    cluster = Cluster.join()
    tune_process()
    results = {name: run(case, cluster) for name, case in json.loads(Path(sys.argv[-2]).read_text()).items()}
    if cluster.is_leader:
        Path(sys.argv[-1]).write_text(json.dumps(results))
    torch.distributed.destroy_process_group()
    os._exit(0)  # a Gloo thread that still holds a tensor would abort an interpreter that is shutting down
