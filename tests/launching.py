"""Starts training in real processes, and reads what it left."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

from posdiff.io.run_folder import RunFolder
from posdiff.io.tensor_file import under
from posdiff.training.checkpoint import Checkpoint, checkpoint_paths
from posdiff.training.fragments import Fragment
from posdiff.training.resume import stored_in
from support import BIN, ROOT, free_port


def deepspeed(ranks, *arguments, gpus=False):
    """Unless `gpus`, the command for ranks on the CPU, whatever GPUs there are."""
    on_cpu = [] if gpus else ["env", "CUDA_VISIBLE_DEVICES=", "DS_ACCELERATOR=cpu"]
    launcher = [*on_cpu, BIN / "deepspeed", "--num_accelerators", ranks]
    return list(map(str, [*launcher, "--master_port", free_port(), *arguments]))


class Launched(NamedTuple):
    folder: Path
    results: dict
    log: str


def launch_cases(folder, cases, ranks=1, gpus=False, **env):
    (folder / "plan.json").write_text(json.dumps(cases))
    script = [ROOT / "tests/training/ranks.py", "plan.json", "results.json"]
    command = deepspeed(ranks, *script, gpus=gpus) if ranks > 1 else [sys.executable, *script]
    ran = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=1200, check=False
    )
    assert ran.returncode == 0, ran.stderr[-4000:]
    return Launched(folder, json.loads((folder / "results.json").read_text()), ran.stderr)


def checkpoints(run):
    return checkpoint_paths(RunFolder(run).resume)


class Stored(NamedTuple):
    config: object
    progress: object
    state: dict


def read_checkpoint(path):
    """With every tensor whole."""
    checkpoint = Checkpoint.open(path)
    state = {name: torch.zeros(shape, dtype=torch.float64) for name, shape in checkpoint.shapes.items()}
    checkpoint.read_into({name: Fragment.whole(tensor) for name, tensor in state.items()})
    return Stored(*stored_in(checkpoint), {name: tensor.float() for name, tensor in state.items()})


def losses(run):
    return [row["loss"] for row in RunFolder(run).rows() if "loss" in row]


def last_state(run, part=None):
    state = read_checkpoint(checkpoints(run)[0]).state
    return state if part is None else under(part, state)


def assert_same_run(first, second):
    """Bit for bit: weights, averages, optimiser, and the best model."""
    torch.testing.assert_close(last_state(first), last_state(second), atol=0, rtol=0)
    models = [load_file(RunFolder(run).model) for run in (first, second)]
    torch.testing.assert_close(*models, atol=0, rtol=0)
    assert [row["step"] for row in RunFolder(first).rows()] == [row["step"] for row in RunFolder(second).rows()]
