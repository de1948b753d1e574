"""What earlier releases stored opens whole. They wrote tests/fixtures themselves: never regenerate it."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import posdiff
from launching import last_state, losses
from posdiff.config.loading import load_run_config
from posdiff.io.bundled import photograph
from posdiff.nn import hardware
from posdiff.nn.batch import SetBatch, Truth
from support import SECOND_RELEASE, V1, succeed

TEXT = [
    "first the cat ran .",
    "second the hen sat .",
    "then the dog hid .",
    "later the goat ate .",
    "finally the frog .",
]
STORY = {"json": json.dumps({"sentences": TEXT}).encode()}
STORY |= {f"{index}.ppm": b"P6 8 8 255 " + bytes([50 * index, 90, 250 - 50 * index]) * 64 for index in range(5)}


def test_the_first_releases_model_and_shards_give_their_recorded_scores():
    found = json.loads(succeed("evaluate", V1 / "model.safetensors", V1 / "shards", "--json").out)
    for case, recorded in json.loads((V1 / "scores.json").read_text()).items():
        assert found[case]["metrics"]["direct"]["mean"] == pytest.approx(recorded["metrics"]["direct"]["mean"])


@pytest.mark.parametrize("name", ["puzzle", "text", "story", "ensemble"])
def test_the_first_releases_weights_mean_what_they_did(monkeypatch, name):
    monkeypatch.setattr(hardware, "_cpu_info", dict)  # the losses were recorded without bf16
    monkeypatch.chdir(V1)  # where the language model is
    rng, record = (
        np.random.default_rng(0),
        {"png": photograph("chelsea.png").read_bytes()} if name == "puzzle" else STORY,
    )
    if name == "puzzle":
        solver = posdiff.load("puzzle-0.1", device="cpu", overrides=["task={grids: 6x7, piece: 24x20, erosion: 1}"])
    else:
        solver = posdiff.load(f"{name}.safetensors", device="cpu")
    next(solver.task.cases(record, rng))[1].shuffled(rng)
    examples, found = [solver.task.sample(record, rng).shuffled(rng) for _ in range(3)], []
    for model in getattr(solver.method, "members", [solver.method]):
        batch = SetBatch([example.given for example in examples])
        torch.manual_seed(0)
        found.append(model.train()(batch, Truth.of([example.answer for example in examples], batch.packing)).item())
    assert found == pytest.approx(json.loads((V1 / "behaviour.json").read_text())[name]["losses"], rel=1e-3)


def test_the_second_releases_model_keeps_its_weights_and_its_search():
    solver = posdiff.load(SECOND_RELEASE, device="cpu")
    torch.testing.assert_close(dict(solver.method.state_dict()), load_file(SECOND_RELEASE / "model.safetensors"))
    assert (solver.method.decoder.kind, solver.method.decoder.islands) == ("refine", 2)
    assert load_run_config([str(V1 / "config.yaml"), "denoiser.islands=0"]).method.islands == 3


def test_the_first_releases_checkpoint_resumes_with_its_optimiser(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(V1, tmp_path / "v1"))
    (tmp_path / "v1/run/resume").mkdir(parents=True)
    shutil.copy("checkpoint.safetensors", "run/resume/step-000000020.safetensors")
    state, stored = last_state(posdiff.train("config.yaml", ["train.steps=21"])), load_file("checkpoint.safetensors")
    assert state.keys() == stored.keys()
    assert {int(state[name]) for name in state if name.endswith("/step")} == {21}
    name = "optimiser/encoder.stem.weight/exp_avg_sq"
    assert (state[name] >= 0.9799 * stored[name]).all()


@pytest.mark.parametrize("stage", [0, 3])
def test_the_second_releases_run_goes_on_as_it_would_have(tmp_path, monkeypatch, stage):
    monkeypatch.chdir(shutil.copytree(SECOND_RELEASE, tmp_path / "second"))
    unbroken = map(json.loads, (SECOND_RELEASE / "unbroken-metrics.jsonl").read_text().splitlines())
    run = posdiff.train("run/config.yaml", [f"train.zero={stage}"])
    assert torch.nn.functional.linear is torch._C._nn.linear  # which ZeRO 3 replaces
    assert losses(run) == pytest.approx([row["loss"] for row in unbroken if "loss" in row], rel=1e-3)
