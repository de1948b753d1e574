"""The ways in which people call sbatch, on a real cluster. Each rank records its environment in place of training."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from posdiff.training.cluster import RankInfo
from posdiff.training.stopping import HANG_STATUS, REQUEUE_STATUS
from submitting import finished_log, submitted
from support import ROOT, shell_blocks, wait_for

pytestmark = pytest.mark.slurm

RECORDER = """#!{python}
import json, os, sys
if sys.argv[1] == "-c":
    sys.exit(exec(sys.argv[2]))
assert os.path.isfile(sys.argv[1])
with open("{folder}/ranks.jsonl", "a") as file:
    file.write(json.dumps(dict(os.environ)) + "\\n")
sys.exit(eval(os.environ.get("STATUS", "0")))
"""


@pytest.fixture
def ranks(tmp_path, monkeypatch):
    (recorder := tmp_path / "python").write_text(RECORDER.format(python=sys.executable, folder=tmp_path))
    recorder.chmod(0o755)
    (tmp_path / "ranks.jsonl").touch()
    (tmp_path / "slurm").symlink_to(ROOT / "slurm")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "mine.sh").write_text(f"#!/bin/bash\ncd /\n{ROOT}/slurm/story.sh out=x\n")
    monkeypatch.setenv("POSDIFF_PYTHON", str(recorder))
    monkeypatch.chdir(tmp_path)
    return lambda: [json.loads(line) for line in (tmp_path / "ranks.jsonl").read_text().splitlines()]


GUIDE = [
    line for line in shell_blocks("docs/clusters.md")[0].replace("\\\n", "").splitlines() if line.startswith("sbatch")
]
CALLS = [
    *zip(GUIDE, ([4, 4], [2]), strict=True),
    ("sbatch --chdir=elsewhere slurm/puzzle.sh", [1]),
    ("sbatch --gres=gpu:2 --wrap 'slurm/puzzle.sh out=x'", [2]),
    ("sbatch --nodes=2 mine.sh", [1, 1]),
    ("sbatch --export=POSDIFF_PYTHON --gres=gpu:2 slurm/puzzle.sh", [2]),
    ("sbatch --gpus=6 slurm/puzzle.sh", [4, 2]),
    ("sbatch --gpus=6 --cpus-per-gpu=2 slurm/puzzle.sh", [4, 2]),
    ("sbatch --ntasks=2 --gpus-per-task=1 slurm/puzzle.sh", [2]),
    ("sbatch --gres=gpu:2 --ntasks-per-gpu=1 slurm/puzzle.sh", [2]),
    # As SLURM 23.11 and later pass --gpus-per-task on.
    ("sbatch --ntasks=2 --gres=gpu:2 --wrap 'SLURM_TRES_PER_TASK=gres/gpu:1 slurm/puzzle.sh'", [2]),
]


@pytest.mark.parametrize(("command", "per_node"), CALLS)
def test_each_gpu_gets_a_rank_that_knows_its_place(ranks, tmp_path, command, per_node):
    ran = subprocess.run(
        command.replace("sbatch", "sbatch --parsable", 1), shell=True, capture_output=True, text=True, check=True
    )
    finished_log(tmp_path / "elsewhere" if "--chdir" in command else tmp_path, ran.stdout.strip())
    on_node = Counter(env["SLURMD_NODENAME"] for env in ranks())
    assert sorted(on_node.values(), reverse=True) == per_node
    places = [RankInfo.from_environment(env) for env in ranks()]
    assert sorted(place.rank for place in places) == list(range(sum(per_node)))
    for env, place in zip(ranks(), places, strict=True):
        assert (place.ranks, place.local_ranks) == (sum(per_node), on_node[env["SLURMD_NODENAME"]])
        assert {"MASTER_ADDR", "MASTER_PORT"} <= env.keys()
        assert "gpu" not in env.get("SLURM_TRES_PER_TASK", "")
        if "gpu" in command:
            assert len(env["CUDA_VISIBLE_DEVICES"].split(",")) == place.local_ranks


def test_one_task_of_an_array_requeues_alone(ranks, tmp_path, monkeypatch):
    # The last task is the one that has the array's own id.
    is_first_try = "os.environ['SLURM_ARRAY_TASK_ID'] == '2' and 'SLURM_RESTART_COUNT' not in os.environ"
    monkeypatch.setenv("STATUS", f"{REQUEUE_STATUS} * ({is_first_try})")
    with submitted(tmp_path, "--array=0-2", "puzzle.sh", []) as job:
        wait_for(lambda: len(ranks()) > 3, pause=0.5)
        for task in range(3):
            finished_log(tmp_path, f"{job}_{task}")
    assert sorted(env["SLURM_ARRAY_TASK_ID"] for env in ranks()) == ["0", "1", "2", "2"]


def test_a_job_that_hangs_is_requeued_three_times(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("STATUS", str(HANG_STATUS))
    with submitted(tmp_path, "", "puzzle.sh", []) as job:
        wait_for(lambda: len(ranks()) > 3, 400, pause=0.5)
        assert "has hung more than 3 times" in finished_log(tmp_path, job, "FAILED")
    assert len(ranks()) == 4
