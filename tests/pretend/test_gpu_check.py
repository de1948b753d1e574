"""A rehearsal of `make gpu-check` at small sizes. It shows that the script runs, and nothing of speed."""

import json
import subprocess

import pytest

from bench import gpu_check
from support import ROOT

pytestmark = pytest.mark.rehearsal


def test_the_whole_script(corpus, tmp_path):
    arguments = f"ARGS=--small --shards {corpus.puzzles} --out {tmp_path / 'gpu.json'}"
    ran = subprocess.run(["make", "gpu-check", arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr[-6000:]
    rows = json.loads((tmp_path / "gpu.json").read_text())
    named = {row["name"]: row for row in rows}
    assert named["setting"]["device"] == "pretend CUDA device"
    assert all("passed" in named[f"tests_{part}"]["result"] for part in gpu_check.TESTS)
    assert len(named["train_best"]["losses"]) == len(named["train_paper"]["losses"]) == 4
    assert named["losses_follow_the_twins"]["largest_gap"] < 0.005
    assert named["target_gpu_busy"]["met"] is None
    assert "sm_90 bfloat16 64 backward" in json.loads((tmp_path / "timed_launches.json").read_text())
    raced = {(row["name"], row["peer"]) for row in rows if row.get("peer_agrees")}
    assert raced >= {
        ("slot_step_bf16", "padded"), ("slot_solve", "padded"), ("slot_head", "dense"), ("candidates_turned", "twin"),
        ("attention_slots_forward_bf16", "flash_by_size"),
        ("denoiser_step", "pyg"), ("train_step_bf16", "dense"), ("attention_900_backward_bf16", "padded_sdpa"),
        ("candidates_mixed", "twin"), ("sinkhorn_3000", "twin"), ("ddim", "formula"), ("assignment", "numpy_greedy"),
    }  # fmt: skip
