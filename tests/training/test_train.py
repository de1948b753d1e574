"""posdiff.train, and through it what a run does with the files that are already there."""

import logging
import os
import shutil
import signal
import threading

import pytest
import torch

import posdiff
from launching import checkpoints, last_state, read_checkpoint
from posdiff.config.model_file import read_models
from posdiff.io.run_folder import RunFolder
from posdiff.training.checkpoint import CheckpointWriter
from posdiff.training.engine import Engine


@pytest.fixture(scope="module")
def train(corpus):
    config, *settings = corpus.puzzle_run()
    return lambda out, *more: posdiff.train(config, overrides=[*settings, "train.steps=2", f"out={out}", *more])


@pytest.fixture(scope="module")
def finished(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("library") / "run")


@pytest.fixture
def run(finished, tmp_path):
    return RunFolder(shutil.copytree(finished, tmp_path / "run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_it_returns_the_folder_reports_its_end_and_leaves_the_process_as_it_was(train, tmp_path, caplog):
    def state():
        flags = torch.are_deterministic_algorithms_enabled(), torch.utils.deterministic.fill_uninitialized_memory
        return torch.get_rng_state().tolist(), flags, [os.environ.get(name) for name in ("RANK", "DS_ACCELERATOR")]

    before = state()
    (tmp_path / "slurm-7.out").touch()
    with caplog.at_level(logging.INFO, "posdiff"):
        assert train(tmp_path) == tmp_path
    assert state() == before
    score = read_models(RunFolder(tmp_path).model)[1]["score"]
    assert f"; the model is that of step 2, with a validation direct of {score:.4f}" in caplog.text


def test_ctrl_c_saves_before_it_raises(train, tmp_path, monkeypatch):
    step = Engine.step
    monkeypatch.setattr(Engine, "step", lambda *arguments: signal.raise_signal(signal.SIGINT) or step(*arguments))
    with pytest.raises(KeyboardInterrupt, match="saved at step 1"):
        train(tmp_path)


def test_a_folder_that_is_no_run_is_left_alone(train, tmp_path):
    for name in ("config.yaml", "metrics.jsonl", ".partial-mine"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(posdiff.InputError, match="is not a run"):
        train(tmp_path)
    assert contents(tmp_path) == before
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("change", ["seed=1", "train.lr=0.5"])
def test_a_sweep_into_one_finished_folder_is_refused(train, run, change):
    before = contents(run.path)
    with pytest.raises(posdiff.InputError, match="finished run, so this would train nothing"):
        train(run.path, change)
    assert contents(run.path) == before


@pytest.mark.parametrize("change", ["data.val_limit=1", "data.val=null"])
def test_other_validation_keeps_a_copy_of_the_best_model(train, run, change):
    best = run.model.read_bytes()
    train(run.path, "train.steps=3", change)
    assert (run.path / "model-step-2.safetensors").read_bytes() == best != run.model.read_bytes()


@pytest.mark.parametrize("fault", ["deleted", "damaged"])
def test_a_lost_model_comes_back_as_the_best_steps_and_not_the_last(train, run, fault, monkeypatch):
    best = run.model.read_bytes()
    monkeypatch.setattr("posdiff.training.validation.headline", lambda *_: -1.0)
    train(run.path, "train.steps=3")
    run.model.unlink() if fault == "deleted" else run.model.write_bytes(best[:-9])
    train(run.path, "train.steps=3")
    assert run.model.read_bytes() == best


def test_a_model_whose_copy_is_lost_too_is_made_from_the_checkpoint_and_says_so(train, run, caplog):
    (before,), notes = read_models(run.model)
    run.model.unlink()
    run.spare_model.unlink()
    train(run.path)
    (after,), new_notes = read_models(run.model)
    torch.testing.assert_close(after.weights, before.weights, atol=0, rtol=0)
    assert new_notes == notes | {"remade": True}
    assert "an earlier step may have been better" in caplog.text


@pytest.mark.parametrize("file", ["manifest.safetensors", "shard-00001-model-00001-of-00001.safetensors"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(train, run, file, caplog):
    newest, older = (checkpoint / file for checkpoint in checkpoints(run.path))
    newest.write_bytes(newest.read_bytes()[:-4] + b"junk")
    train(run.path)
    assert f"falling back to {older.parent.name}" in caplog.text
    assert newest.parent.with_suffix(".damaged").is_dir()
    for damaged in (newest, older):
        damaged.unlink()
    with pytest.raises(posdiff.InputError, match="every checkpoint"):
        train(run.path)


def test_training_goes_on_while_a_checkpoint_is_written_which_holds_the_state_of_its_step(train, tmp_path, monkeypatch):
    settings = ["train={steps: 4, checkpoint_every: 2, decay: none, warmup: 0}", "data.val=null"]
    expected, go_on = last_state(train(tmp_path / "short", *settings, "train.steps=2")), threading.Event()
    write, step = CheckpointWriter._write, Engine.step

    def held_up(writer, folder, state):
        assert not folder.name.endswith("2") or go_on.wait(60)
        return write(writer, folder, state)

    monkeypatch.setattr(CheckpointWriter, "_write", held_up)
    monkeypatch.setattr(Engine, "step", lambda *arguments: (arguments[-1] == 3 and go_on.set()) or step(*arguments))
    second = read_checkpoint(checkpoints(train(tmp_path / "long", *settings))[1])
    torch.testing.assert_close(second.state, expected, atol=0, rtol=0)
