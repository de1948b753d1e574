import json
import pickle

import pytest
import safetensors
import safetensors.torch

import posdiff
from support import V1


def test_a_newer_model_file_is_refused(tmp_path):
    with safetensors.safe_open(V1 / "model.safetensors", "pt") as file:
        header = file.metadata()
    assert json.loads(header["config"])["task"]["kind"] == "puzzle"
    safetensors.torch.save_file({}, tmp_path / "new.safetensors", header | {"format_version": "3"})
    with pytest.raises(posdiff.InputError, match="newer posdiff"):
        posdiff.load(tmp_path / "new.safetensors")


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-9], lambda data: data[:-4] + b"junk", lambda data: pickle.dumps({})]
)
def test_a_damaged_model_file_is_named(tmp_path, spoil):
    (tmp_path / "model.safetensors").write_bytes(spoil((V1 / "model.safetensors").read_bytes()))
    with pytest.raises(posdiff.InputError, match=r"model\.safetensors is damaged"):
        posdiff.load(tmp_path)
