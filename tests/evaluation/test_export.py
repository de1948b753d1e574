import shutil

import pytest
import yaml
from huggingface_hub import ModelCard

import posdiff
from support import ROOT, cli, puzzle, succeed

V1 = ROOT / "tests/fixtures/v1"


def test_an_exported_model_opens_from_the_hub_by_revision(hub, corpus, tmp_path):
    (run := tmp_path / "run").mkdir()
    for name in ("model.safetensors", "config.yaml"):
        shutil.copy(V1 / name, run)
    succeed("export", run, tmp_path / "puzzle")
    succeed("export", corpus.model("sentences/cpu"), tmp_path / "text")
    card = ModelCard.load(tmp_path / "puzzle/README.md")
    assert card.data.library_name == "posdiff"
    assert yaml.safe_load(card.text.split("```yaml")[1].split("```")[0])["denoiser"]["kind"] == "seam"

    commit = hub.upload("me/model", tmp_path / "puzzle")
    hub.upload("me/model", tmp_path / "text")
    assert posdiff.load("hf-hub:me/model").task.kind == "sentences"
    pieces = puzzle("3x3").given.elements
    here, there = (posdiff.load(name).solve(pieces, "3x3") for name in (run, f"hf-hub:me/model@{commit}"))
    assert there.confidence.tolist() == here.confidence.tolist()
    with pytest.raises(posdiff.InputError, match=r"cannot download .* hf-hub:me/model@gone"):
        posdiff.load("hf-hub:me/model@gone")


def test_export_needs_weights_and_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("Mine.")
    assert "already exists" in cli("export", "puzzle", tmp_path).err
    assert "no weights" in cli("export", "gallagher", tmp_path / "new").err
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
