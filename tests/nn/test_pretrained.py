"""Pretrained models that would fail late, or in silence."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

from posdiff import InputError
from posdiff.config.loading import as_yaml, load_run_config
from posdiff.nn.backbones import TimmConfig
from posdiff.sequence.encoders.tuned import TextConfig
from posdiff.training.preparation import encoder_with_revisions


def read_with(folder, **settings):
    encoder = TextConfig(model=str(folder), **settings).build("torch")
    return [frozen.compute(["the cat"]) for frozen in encoder.frozen()]


def test_a_folder_without_a_tokenizer_is_refused(corpus, tmp_path):
    shutil.copytree(corpus.language_model(), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(InputError, match="no tokenizer files"):
        read_with(tmp_path / "bare")


def test_missing_weights_are_refused(corpus, tmp_path):
    file = Path(shutil.copytree(corpus.language_model(), tmp_path / "cut")) / "model.safetensors"
    kept = {name: weight for name, weight in safetensors.torch.load(file.read_bytes()).items() if ".1." not in name}
    safetensors.torch.save_file(kept, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"lacks 16 of its weights, such as encoder\.layer\.1"):
        read_with(file.parent)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [("t5", {"decoder": True}, "encoder.decoder=false"), ("clip", {}, "is a clip model")],
)
def test_models_that_cannot_read_a_sentence_get_one_line(tmp_path, family, settings, message):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=rf"\A.*{message}.*\Z"):
        read_with(tmp_path, **settings)


@pytest.mark.parametrize(("model", "size", "usual"), [("vit_tiny_patch16_224", 32, 224), ("test_vit", 40, 160)])
def test_a_vit_that_cannot_take_a_size_names_one_that_it_can(model, size, usual):
    with pytest.raises(InputError, match=f"images of {size} px; set its size={usual}"):
        TimmConfig(model=model, pretrained=False, size=size, strides=(16,)).build("torch")


def test_a_run_keeps_the_revisions_that_it_began_with(hub, corpus, tmp_path):
    images = Path(shutil.copytree(corpus.image_model.removeprefix("local-dir:"), tmp_path / "images"))
    text = Path(shutil.copytree(corpus.language_model(), tmp_path / "text"))
    commits = [hub.upload("me/images", images), hub.upload("me/text", text)]
    config = load_run_config(
        ["story/cpu", "encoder.image.model=hf-hub:me/images", "encoder.text.model=me/text", f"out={tmp_path}"]
    )
    begun = encoder_with_revisions(config, resuming=False)
    assert [begun.image.revision, begun.text.revision] == commits
    (tmp_path / "config.yaml").write_text(as_yaml(config.model_copy(update={"encoder": begun})))

    weights = safetensors.torch.load((images / "model.safetensors").read_bytes())
    safetensors.torch.save_file({name: 0 * one for name, one in weights.items()}, images / "model.safetensors")
    (text / "README.md").write_text("News.")
    moved = [hub.upload("me/images", images), hub.upload("me/text", text)]
    afresh = encoder_with_revisions(config, resuming=False)
    assert [afresh.image.revision, afresh.text.revision] == moved != commits
    assert encoder_with_revisions(config, resuming=True) == begun
    assert torch.equal(begun.image.create(pretrained=True).conv_stem.weight, weights["conv_stem.weight"])


@pytest.mark.parametrize("has_bars", [True, False])
def test_loading_a_language_model_leaves_transformers_logging_as_it_was(corpus, has_bars):
    from huggingface_hub.utils import are_progress_bars_disabled
    from transformers import logging

    def state():
        return logging.get_verbosity(), logging.is_progress_bar_enabled(), are_progress_bars_disabled()

    model = str(corpus.language_model())
    logging.set_verbosity_warning()
    (logging.enable_progress_bar if has_bars else logging.disable_progress_bar)()
    before = state()
    TextConfig(model=model).build("torch").language_model.states(["first the cat ."])
    assert state() == before
