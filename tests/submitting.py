"""Submits jobs to the cluster on PATH, and reads what they left."""

import re
import subprocess
from contextlib import contextmanager

from support import ROOT, wait_for


def slurm(*command, cwd=None):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


@contextmanager
def submitted(folder, flags, script, arguments):
    job = slurm("sbatch", "--parsable", *flags.split(), ROOT / "slurm" / script, *arguments, cwd=folder)
    try:
        yield job
    finally:
        subprocess.run(["scancel", job], check=False, capture_output=True)


def finished_log(folder, job, state="COMPLETED"):
    wait_for(lambda: field(job, "JobState") in ("COMPLETED", "FAILED", "CANCELLED"), 400, pause=0.5)
    log = (folder / f"slurm-{job}.out").read_text()
    assert field(job, "JobState") == state, log
    return log
