"""Needs two nodes that share this machine's temporary folder; local-slurm.sh makes such a cluster."""

import re
import subprocess
from contextlib import contextmanager

import pytest
import torch

import posdiff
from launching import assert_same_run
from posdiff.io.run_folder import RunFolder
from support import ROOT, wait_for

pytestmark = pytest.mark.slurm


def slurm(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True, text=True).stdout.strip()


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


@contextmanager
def submitted(folder, flags, script, arguments):
    job = slurm("sbatch", "--parsable", *flags.split(), ROOT / "slurm" / script, *arguments, cwd=folder)
    try:
        yield job
    finally:
        subprocess.run(["scancel", job], check=False, capture_output=True)


def finished_log(folder, job):
    wait_for(lambda: field(job, "JobState") in ("COMPLETED", "FAILED", "CANCELLED"), 400, pause=0.5)
    log = (folder / f"slurm-{job}.out").read_text()
    assert field(job, "JobState") == "COMPLETED", log
    return log


def test_a_warned_job_saves_requeues_and_ends_with_the_weights_of_an_unbroken_one(corpus, tmp_path):
    flags, arguments = (
        "--nodes=2 --gres=gpu:1",
        [*corpus.puzzle_run(), "train.steps=80", "train.zero=2", "train.log_every=1"],
    )
    with submitted(tmp_path, flags, "puzzle.sh", [*arguments, "out=broken"]) as job:
        wait_for(RunFolder(tmp_path / "broken").rows)
        slurm("scancel", "--signal=USR1", job)
        with submitted(tmp_path, flags, "puzzle.sh", [*arguments, "out=whole"]) as unbroken:
            wait_for(lambda: field(job, "JobState") == "PENDING", pause=0.2)
            log, other_log = finished_log(tmp_path, job), finished_log(tmp_path, unbroken)
    assert re.search(r"(?s)2 rank\(s\).*SIGUSR1 and saved at step (\d+).*restart 1.*resuming from step \1\n", log), log
    assert re.search(r"cache (\S+)", log)[1] != re.search(r"cache (\S+)", other_log)[1]
    assert "\x1b" not in log
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_the_other_scripts_run_to_the_end_side_by_side(corpus, tmp_path):
    with (
        submitted(
            tmp_path, "--gres=gpu:2 --cpus-per-gpu=1", "sentences.sh", [*corpus.text_run(), "train.steps=3", "out=a b"]
        ) as text,
        submitted(tmp_path, "--ntasks=1", "story.sh", [*corpus.story_run(), "train.steps=3", "out=story"]) as story,
    ):
        assert "2 rank(s)" in finished_log(tmp_path, text)
        assert "1 rank(s)" in finished_log(tmp_path, story)
    assert [posdiff.load(tmp_path / run).task.kind for run in ("a b", "story")] == ["sentences", "story"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs nodes whose GPUs are fake")
def test_a_job_whose_gpus_cannot_be_used_fails_and_says_why(corpus, tmp_path, monkeypatch):
    monkeypatch.delenv("DS_ACCELERATOR", raising=False)
    with submitted(tmp_path, "--nodes=2 --gres=gpu:1", "puzzle.sh", [*corpus.puzzle_run(), "out=run"]) as job:
        wait_for(lambda: field(job, "JobState") == "FAILED", pause=0.5)
    assert "SLURM gave this job GPUs" in (tmp_path / f"slurm-{job}.out").read_text()
    assert not (tmp_path / "run").exists()
