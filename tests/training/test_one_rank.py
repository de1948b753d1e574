import io
import json
import shutil
import sys
import tomllib
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import posdiff
from launching import assert_same_run, checkpoints, last_state, launch_cases, read_checkpoint
from posdiff import registry
from posdiff.config.model_file import read_models
from posdiff.evaluation.evaluator import headline, solve_source, summarise
from posdiff.io.run_folder import RunFolder
from posdiff.io.shards import write_shard
from posdiff.io.sources import open_source
from posdiff.training.cluster import Cluster, RankInfo, trains_on_gpus
from support import ROOT, cli, succeed

EXAMPLE, METHODS = ROOT / "examples/frames", ROOT / "examples/methods"
LOCAL_PARTS = """
from typing import Literal
import posdiff_methods
from posdiff import extend

class Backwards(extend.Decoder):
    kind = "backwards"

    def assign(self, prediction):
        return (-prediction.as_positions()[:, 1]).argsort().argsort()

class Mine(posdiff_methods.Ranker):
    def forward(self, batch, truth):
        return 2 * self.logged("half", super().forward(batch, truth))

class MineConfig(posdiff_methods.RankerConfig):
    kind: Literal["mine"] = "mine"

    def build(self, parts):
        return Mine(parts)
"""


def falling_ball(rng):
    frames, left = [Image.new("L", (32, 32)) for _ in range(6)], rng.integers(24)
    for index, frame in enumerate(frames):
        ImageDraw.Draw(frame).ellipse((left, 5 * index, left + 7, 5 * index + 7), fill=255)
    frames[0].save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:])
    return buffer.getvalue()


def install_examples(folder):
    """What pip would write for their entry points."""
    for example in (EXAMPLE, METHODS):
        project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
        (info := folder / f"posdiff_{example.name}-0.1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
        with (info / "entry_points.txt").open("w") as file:
            for group, own in project["entry-points"].items():
                print(f"[{group}]", *(f"{name} = {target}" for name, target in own.items()), sep="\n", file=file)
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        write_shard(
            folder / f"clips-{split}.tar", [{"__key__": str(index), "gif": falling_ball(rng)} for index in range(40)]
        )


@pytest.fixture(scope="module")
def launched(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    good = [{key: record[key] for key in ("__key__", "png")} for record in open_source(str(corpus.puzzles), None)]
    write_shard(folder / "spotty.tar", [*good, {"__key__": "rotten", "png": b"junk"}])
    shutil.copytree(corpus.puzzles, folder / "altered")
    data = (shard := folder / "altered/shard-000002.tar").read_bytes()
    shard.write_bytes(data[:5000] + bytes([data[5000] ^ 1]) + data[5001:])
    install_examples(folder)
    (folder / "mine").mkdir()
    (folder / "mine/parts.py").write_text(LOCAL_PARTS)
    (folder / "mine/run.yaml").write_text(
        f"extends: {EXAMPLE}/frames.yaml\nplugins: parts.py\n"
        "method: {kind: mine, decoder: backwards}\ndenoiser: null\nout: local"
    )

    def case(out, *more, **events):
        return {"arguments": [*corpus.puzzle_run(), "train.steps=6", f"out={out}", *more], **events}

    adafactor = ["train.optimiser=adafactor", "data.val=null"]
    batch_norm = [
        "encoder={kind: timm, model: test_resnet, pretrained: false, size: 8, strides: [4]}",
        "denoiser.kind=graph",
    ]
    batch_norm += ["method.decoder=greedy", *adafactor]
    cases = {
        "first": case("run", "train.validate_every=2", "train.checkpoint_every=2"),
        "again": case("run", "train.validate_every=2", "train.checkpoint_every=2"),
        "searched": case("decoded", "method.decoder=refine"),
        "greedy": case("decoded", "method.decoder=greedy", "method.inference_ratio=100"),
        "untrained": case("untrained", "train.steps=0"),
        "before and after": case("compared", f"data.test={corpus.puzzles}", "train.test_untrained=true"),
        "other model": case("run", "encoder.code=4"),
        "tune": case("tuned", "init=run", "train.steps=1", "train.lr=1e-9"),
        "tune misfit": case("misfit", "init=run", "encoder.code=4"),
        "no data": case("none", "data.train=gone"),
        "offload": case("offload", "train.zero=1", "train.offload=true"),
        "spotty": case("spotty", "data.train=spotty.tar"),
        "too spotty": case("strict", "data.train=spotty.tar", "data.max_bad_share=0.004", "train.steps=40"),
        "altered": case("altered-run", "data.train=altered", "train.steps=20"),
        "disk full": case("full", "train.checkpoint_every=2", disk_full_at=4),
        "whole": case("whole", *batch_norm),
        "stop": case("parts", *batch_norm, stop_at=3),
        "resume": case("parts", *batch_norm),
        "muon": case("muon", *batch_norm, "train.optimiser=muon"),
        "muon stop": case("muon-parts", *batch_norm, "train.optimiser=muon", stop_at=3),
        "muon resume": case("muon-parts", *batch_norm, "train.optimiser=muon"),
        "frames": {"arguments": [str(EXAMPLE / "frames.yaml")]},
        "ranker": {"arguments": [str(EXAMPLE / "frames.yaml"), "method.kind=ranker", "denoiser=null", "out=ranker"]},
        "local": {"arguments": ["mine/run.yaml"]},
        "deep set": {"arguments": [str(EXAMPLE / "frames.yaml"), "denoiser.kind=deep_set", "out=deep-set"]},
    }
    return launch_cases(folder, cases, PYTHONPATH=f"{folder}:{EXAMPLE}:{METHODS}:{ROOT}:{ROOT}/kernels")


def test_a_run_folder_holds_the_best_model_its_logs_and_two_checkpoints(launched):
    run = RunFolder(launched.folder / "run")
    scores = {row["step"]: row["val_score"] for row in run.rows() if "val" in row}
    notes = read_models(run.model)[1]
    assert list(scores) == [2, 4, 6]
    assert notes["score"] == scores[notes["step"]] == max(scores.values())
    assert [path.stem[-1] for path in checkpoints(run.path)] == ["6", "4"]
    assert posdiff.load(run.path).task.kind == "puzzle"
    assert Image.open(run.picture).size == (80, 24)
    tags = EventAccumulator(str(run.path / "tensorboard")).Reload().Tags()
    assert set(notes["calibration"]) == {"search, with few pieces"}
    assert {"loss", "val/direct/3x3"} <= set(tags["scalars"])
    assert tags["images"] == ["sample"]
    assert "already trained to step 6" in launched.log


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("other model", "another model (encoder.code: 6 -> 4)"),
        ("too spotty", "above data.max_bad_share"),
        ("altered", "shard-000002.tar is damaged"),
        ("disk full", "No space left on device"),
    ],
)
def test_faults_are_named(launched, case, message):
    assert message in launched.results[case]


@pytest.mark.parametrize(
    ("case", "out", "message"),
    [
        ("tune misfit", "misfit", "do not fit"),
        ("no data", "none", "gone does not exist"),
        ("offload", "offload", "no GPU"),
    ],
)
def test_a_run_that_cannot_start_writes_nothing(launched, case, out, message):
    assert message in launched.results[case]
    assert not (launched.folder / out).exists()


def test_no_steps_save_the_model_that_a_run_starts_from_and_compares_itself_with(launched):
    (untrained,), compared = RunFolder(launched.folder / "untrained").rows(), RunFolder(launched.folder / "compared")
    before, after = compared.rows()[-2:]
    assert untrained["step"] == read_models(RunFolder(launched.folder / "untrained").model)[1]["step"] == 0
    assert before["untrained_score"] == untrained["val_score"] != after["test_score"]
    assert Image.open(compared.picture).height > 3 * 24


def test_other_decoding_resumes_and_the_best_model_takes_it_up(launched):
    (stored,), notes = read_models(launched.folder / "decoded/model.safetensors")
    assert launched.results["greedy"] == "finished"
    assert (stored.config.method.decoder, stored.config.method.inference_ratio, notes["step"]) == ("greedy", 100, 6)
    val = open_source(read_checkpoint(checkpoints(launched.folder / "decoded")[0]).config.data.val, "puzzle")
    outcomes = (solved.outcome for solved in solve_source(posdiff.load(launched.folder / "decoded"), val))
    assert notes["score"] == pytest.approx(headline(summarise(outcomes), "direct"))


def test_init_starts_from_a_model_file(launched):
    stored = read_models(launched.folder / "run/model.safetensors")[0][0]
    torch.testing.assert_close(last_state(launched.folder / "tuned", "weights"), stored.weights)


def test_an_undecodable_sample_is_skipped_named_and_counted(launched):
    assert launched.results["spotty"] == "finished"
    assert "skipping sample 'rotten'" in launched.log
    assert RunFolder(launched.folder / "spotty").rows()[0]["bad_samples"] >= 1


def test_a_full_disk_leaves_the_last_checkpoint_whole(launched):
    newest = checkpoints(launched.folder / "full")[0]
    assert read_checkpoint(newest).progress.step == 2
    assert len(list(newest.parent.iterdir())) == 2


def test_muon_resumes_bit_for_bit(launched):
    assert "saved at step 3" in launched.results["muon stop"]
    assert any(name.endswith("/momentum") for name in last_state(launched.folder / "muon"))
    assert_same_run(launched.folder / "muon", launched.folder / "muon-parts")


def test_adafactor_and_batch_norm_resume_bit_for_bit(launched):
    torch.testing.assert_close(
        last_state(launched.folder / "parts"), last_state(launched.folder / "whole"), atol=0, rtol=0
    )


def test_another_package_adds_a_kind_of_set(launched):
    assert len((EXAMPLE / "posdiff_frames.py").read_text().splitlines()) < 80
    last = json.loads((launched.folder / "runs/frames/metrics.jsonl").read_text().splitlines()[-1])
    assert last["val_score"] > 0.9


@pytest.mark.parametrize("run", ["ranker", "deep-set"])
def test_another_package_adds_a_trained_method_and_a_denoiser(launched, run):
    assert RunFolder(launched.folder / run).rows()[-1]["val_score"] > 0.9


def test_a_config_names_a_file_of_parts_and_its_model_runs_that_only_when_told(launched, monkeypatch):
    *_, losses, scores = RunFolder(launched.folder / "local").rows()
    assert losses["loss/half"] == pytest.approx(losses["loss"] / 2)
    assert scores["val_score"] < -0.9  # its decoder puts them backwards
    for folder in (launched.folder, EXAMPLE, METHODS):
        monkeypatch.syspath_prepend(folder)
    command = ["evaluate", launched.folder / "local", launched.folder / "clips-val.tar"]
    assert "posdiff --plugins FILE" in cli(*command).err
    assert "posdiff_plugin_parts" not in sys.modules
    monkeypatch.setattr(registry, "_from_files", {part: {} for part in registry.KINDS})
    assert "tau" in succeed("--plugins", launched.folder / "mine/parts.py", *command).out


def test_another_packages_task_is_packed_and_ordered_from_the_command_line(launched, tmp_path, monkeypatch):
    for folder in (launched.folder, EXAMPLE):
        monkeypatch.syspath_prepend(folder)
    (clips := tmp_path / "clips").mkdir()
    for number in range(3):
        (clips / f"{number}.gif").write_bytes(falling_ball(np.random.default_rng(number)))
    assert "3 samples" in succeed("pack", "frames", clips, "--out", tmp_path / "shards").out
    assert posdiff.evaluate(launched.folder / "runs/frames", tmp_path / "shards")["all"]["metrics"]["tau"]["mean"] > 0.8
    frames = ImageSequence.all_frames(Image.open(clips / "0.gif"))
    frames[3].save(tmp_path / "mixed.gif", save_all=True, append_images=[frames[5], frames[0]])
    ordered = succeed("order", tmp_path / "mixed.gif", "--model", launched.folder / "runs/frames", "--json")
    assert json.loads(ordered.out)["slots"] == [1, 2, 0]
    (clips / "notes.txt").write_text("no clip")
    assert "notes.txt is no sample of the task 'frames'" in cli("pack", "frames", clips, "--out", tmp_path / "more").err


def test_another_package_adds_a_rule(launched, monkeypatch):
    for folder in (launched.folder, METHODS):
        monkeypatch.syspath_prepend(folder)
    (rule := launched.folder / "rule.yaml").write_text("task: {kind: sentences}\nmethod: {kind: shortest_first}")
    assert posdiff.load(rule).solve(["ccc", "a", "bb"]).slots.tolist() == [2, 0, 1]


def test_slurm_tasks_map_to_ranks_gpus_and_threads():
    env = {"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_TASKS_PER_NODE": "4(x2)"}
    place = RankInfo.from_environment(env)
    assert place == (5, 8, 1, 4)
    assert (place.gpu(visible=4), place.gpu(visible=1), place.threads(env, cores=32)) == (1, 0, 8)
    assert RankInfo.from_environment({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}) == RankInfo()
    uneven = env | {"SLURM_STEP_TASKS_PER_NODE": "3(x2),2", "SLURM_NODEID": "2"}
    assert RankInfo.from_environment(uneven).local_ranks == 2
    mpi = {
        f"OMPI_COMM_WORLD_{name}": str(n)
        for name, n in {"RANK": 3, "SIZE": 4, "LOCAL_RANK": 1, "LOCAL_SIZE": 2}.items()
    }
    assert RankInfo.from_environment(env | mpi) == (3, 4, 1, 2)


def test_a_launcher_that_names_no_meeting_place_is_refused_with_the_reason(monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "DS_ACCELERATOR": "cpu"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(posdiff.InputError, match=r"MASTER_ADDR.*--launcher slurm.*\.deepspeed_env"):
        Cluster.join()


@pytest.mark.parametrize("granted", [{"SLURM_GPUS_ON_NODE": "2"}, {"SLURM_STEP_GPUS": "0"}, {"SLURM_JOB_GPUS": "0,1"}])
def test_a_job_with_gpus_that_cuda_cannot_use_is_refused_with_the_reason(monkeypatch, granted):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError("The NVIDIA driver is too old")))
    with pytest.raises(posdiff.InputError, match=r"(?s)gave this job GPUs.*driver is too old.*DS_ACCELERATOR=cpu"):
        trains_on_gpus(granted)
    assert not trains_on_gpus(granted | {"DS_ACCELERATOR": "cpu"})
    assert not trains_on_gpus({"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "0"})
