"""Needs two nodes that share this machine's temporary folder; local-slurm.sh makes such a cluster."""

import os
import re
import subprocess

import pytest
import torch

import posdiff
from launching import assert_same_run
from posdiff.config.loading import as_yaml, load_run_config
from posdiff.io.run_folder import RunFolder
from submitting import field, finished_log, slurm, submitted
from support import BIN, ROOT, puzzle, shell_blocks, wait_for

pytestmark = pytest.mark.slurm


def test_the_main_job_learns_is_requeued_and_ends_with_the_weights_of_an_unbroken_one(corpus, tmp_path):
    flags, data = "--nodes=2 --gres=gpu:1", [f"data.{split}={corpus.puzzles}" for split in ("train", "val")]
    arguments = [
        "method={size: tiny, patience: 5}", "task.grids=[3x3,4x4]", *data,
        "task.augment={cuts: [], pieces: [32], erosions: [0], rotation: 0, missing: 0}",  # so that steps are alike
        "data={budget: 32, workers: 0, val_limit: 2}",
        "train={steps: 60, global_budget: 64, log_every: 1, validate_with: []}",
    ]  # fmt: skip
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
    losses = [row["loss"] for row in RunFolder(tmp_path / "broken").rows() if "loss" in row]
    assert sum(losses[-15:]) < 0.7 * sum(losses[:15])
    solver, (given, answer) = posdiff.load(tmp_path / "broken"), puzzle("4x4")
    assert solver.method.settings.kind == "slot_diffusion"
    assert solver.solve(given.elements, given.grid).slots.tolist() == answer.slots.tolist()


def test_the_other_scripts_run_to_the_end_side_by_side(corpus, tmp_path):
    with (
        submitted(
            tmp_path, "--nodes=2 --gpus=3", "sentences.sh", [*corpus.text_run(), "train.steps=3", "out=a b"]
        ) as text,
        submitted(tmp_path, "--ntasks=1", "story.sh", [*corpus.story_run(), "train.steps=3", "out=story"]) as story,
    ):
        assert "3 rank(s)" in finished_log(tmp_path, text)
        assert "1 rank(s)" in finished_log(tmp_path, story)
    assert [posdiff.load(tmp_path / run).task.kind for run in ("a b", "story")] == ["sentences", "story"]


def test_an_array_packs_what_one_command_does(corpus, tmp_path):
    arguments = ["puzzle", corpus.puzzles.with_name("pictures"), "--shard-samples", "4", "--out", "shards"]
    command = ["sbatch", "--wait", "--array=1-3:2", ROOT / "slurm/pack.sh", *arguments]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"POSDIFF_PYTHON": str(BIN / "python")}, check=True, timeout=300
    )
    assert (tmp_path / "shards/manifest.json").read_text() == (corpus.puzzles / "manifest.json").read_text()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs nodes whose GPUs are fake")
def test_a_job_whose_gpus_cannot_be_used_fails_and_says_why(corpus, tmp_path, monkeypatch):
    monkeypatch.delenv("DS_ACCELERATOR", raising=False)
    with submitted(tmp_path, "--nodes=2 --gres=gpu:1", "puzzle.sh", [*corpus.puzzle_run(), "out=run"]) as job:
        wait_for(lambda: field(job, "JobState") == "FAILED", pause=0.5)
    assert "SLURM gave this job GPUs" in (tmp_path / f"slurm-{job}.out").read_text()
    assert not (tmp_path / "run").exists()


def test_the_guides_sweep_ends_in_a_row_for_each_rate(corpus, tmp_path):
    (sweep,) = (block for block in shell_blocks("docs/clusters.md") if "sweep.yaml" in block)
    (tmp_path / "sweep.yaml").write_text(as_yaml(load_run_config([*corpus.puzzle_run(), "train.steps=2"])))
    (tmp_path / "slurm").symlink_to(ROOT / "slurm")
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/val").symlink_to(corpus.puzzles)
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    table = subprocess.check_output(["bash", "-euc", sweep], cwd=tmp_path, env=env, text=True, timeout=600)
    assert re.findall(r"runs/lr(\S+)-seed\\\* \(3 seeds\)", table) == ["1e-3", "4e-3"]


def test_a_time_limit_that_leaves_no_time_for_progress_is_not_requeued(corpus, tmp_path):
    stuck = [*corpus.puzzle_run(), "data.allow_pipe=true", "data.val=null", "data.train=pipe:sleep 200", "out=run"]
    with submitted(tmp_path, "--time=5", "puzzle.sh", stuck) as job:
        assert "give a longer --time" in finished_log(tmp_path, job, "FAILED")
        assert field(job, "Restarts") == "0"
