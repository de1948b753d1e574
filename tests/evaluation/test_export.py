import shutil

import pytest
import torch
import yaml
from huggingface_hub import ModelCard

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.evaluation.system import System
from posdiff.training.preparation import initial_model
from support import V1, cli, puzzle, succeed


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


def test_a_difference_is_smaller_and_within_half_a_step_of_the_weights(corpus, tmp_path):
    whole, small = corpus.model("sentences/cpu"), tmp_path / "small/model.safetensors"
    succeed("export", whole, small.parent, "--difference")
    assert small.stat().st_size < 0.55 * whole.stat().st_size
    assert System(small).parameters == System(whole).parameters

    wanted = posdiff.load(whole, device="cpu").method.state_dict()
    base = load_run_config(corpus.text_run()).build().pretrained_weights()
    assert "encoder.companion.layers.0.up.weight" in base
    assert "encoder.layers.0.reach.weight" not in base
    started = initial_model(load_run_config([*corpus.text_run(), f"init={small}"]), resuming=False)
    for model in (posdiff.load(small, device="cpu").method, started):
        for name, found in model.state_dict().items():
            if name in base and found.dim() == 2:
                step = (wanted[name] - base[name]).abs().amax(1, keepdim=True) / 7
                assert ((found - wanted[name]).abs() <= 0.501 * step).all()
            else:
                torch.testing.assert_close(found, wanted[name], rtol=1e-3, atol=1e-7)
    with pytest.raises(posdiff.InputError, match="the weights do not fit the config"):
        posdiff.load(small, overrides=["encoder.tuned_layers=0"])


def test_export_needs_weights_and_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("Mine.")
    assert "already exists" in cli("export", "puzzle", tmp_path).err
    assert "no weights" in cli("export", "gallagher", tmp_path / "new").err
    assert "tuned no pretrained weights" in cli("export", "puzzle", tmp_path / "new", "--difference").err
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
