"""tests/fixtures/v1 was written by format version 1. Never regenerate it: every later version must open it."""

import json
import pickle

import pytest
import safetensors
import safetensors.torch

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.training.resume import read_checkpoint
from support import ROOT, succeed

V1 = ROOT / "tests/fixtures/v1"


def test_version_1_model_and_shards_give_their_recorded_scores():
    found = json.loads(succeed("evaluate", V1 / "model.safetensors", V1 / "shards", "--json").out)
    for case, recorded in json.loads((V1 / "scores.json").read_text()).items():
        assert found[case]["metrics"]["direct"]["mean"] == pytest.approx(recorded["metrics"]["direct"]["mean"])


def test_version_1_config_and_checkpoint_open():
    checkpoint = read_checkpoint(V1 / "checkpoint.safetensors")
    assert checkpoint.config == load_run_config([str(V1 / "config.yaml")])
    assert checkpoint.progress.step == checkpoint.config.train.steps


def test_a_newer_model_file_is_refused(tmp_path):
    with safetensors.safe_open(V1 / "model.safetensors", "pt") as file:
        header = file.metadata()
    assert json.loads(header["config"])["task"]["kind"] == "puzzle"
    safetensors.torch.save_file({}, tmp_path / "new.safetensors", header | {"format_version": "2"})
    with pytest.raises(posdiff.InputError, match="newer posdiff"):
        posdiff.load(tmp_path / "new.safetensors")


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-9], lambda data: data[:-4] + b"junk", lambda data: pickle.dumps({})]
)
def test_a_damaged_model_file_is_named(tmp_path, spoil):
    (tmp_path / "model.safetensors").write_bytes(spoil((V1 / "model.safetensors").read_bytes()))
    with pytest.raises(posdiff.InputError, match=r"model\.safetensors is damaged"):
        posdiff.load(tmp_path)
