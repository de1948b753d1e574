import numpy as np
import pytest

import posdiff
from posdiff.config.model_file import find_model, read_models
from posdiff.core.calibration import Observation, calibrated, calibration_error, fit
from posdiff.core.sets import Solution
from support import V1, cli, puzzle, succeed


def seen(confidence, right):
    return Observation(calibrated(Solution.upright(np.arange(len(right)), confidence), {}).features, right)


def mapped(confidence, calibration):
    return calibrated(Solution.upright(np.arange(len(confidence)), confidence), calibration).confidence


def test_calibration_error_weighs_each_tenth_of_the_scale_by_its_share():
    confidence, right = np.array([1.0, 1.0, 1.0, 0.25]), np.array([True, True, False, True])
    assert calibration_error(confidence, right) == (1 + 0.75) / 4


def test_a_model_that_is_too_sure_is_put_right_on_other_data():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (800, 8))
    confidence, right = 1 / (1 + np.exp(-3 * logits - 1)), rng.random(logits.shape) < 1 / (1 + np.exp(-logits))
    calibration = fit(list(map(seen, confidence[:400], right[:400])))
    after = np.concatenate([mapped(one, calibration) for one in confidence[400:]])
    assert (
        calibration_error(after, right[400:].ravel())
        < 0.03
        < 0.1
        < calibration_error(confidence.ravel(), right.ravel())
    )


def test_easy_data_does_not_make_a_model_sure_of_what_it_doubts():
    calibration = fit([seen(np.full(36, 0.97), np.ones(36, bool))] * 50)
    assert mapped(np.full(36, 0.05), calibration).max() < 0.3


def test_the_command_changes_only_the_confidence_and_says_by_how_much(corpus, tmp_path):
    model, out, pieces = V1 / "model.safetensors", tmp_path / "fitted.safetensors", puzzle("4x4", 12).given.elements
    variants = ["--variant", "task.grids=4x4 task.piece=12 task.erosion=2", "--variant", "task.grids=3x3"]
    table = succeed("calibrate", model, corpus.puzzles, "method.patience=5", *variants, "--out", out).out
    before, after = np.array([line.split()[-2:] for line in table.splitlines()[1:]], float).sum(0)
    assert after < before
    old, new = (posdiff.load(one, overrides=["method.patience=5"]).solve(pieces, "4x4") for one in (model, out))
    assert old.slots.tolist() == new.slots.tolist()
    assert not np.allclose(old.confidence, new.confidence, atol=0.01)
    assert read_models(out)[0][0].config.task == read_models(model)[0][0].config.task
    (mine := tmp_path / "mine.safetensors").write_text("mine")
    assert "--overwrite" in cli("calibrate", model, corpus.puzzles, "--out", mine).err


def test_a_plain_calibration_holds_only_for_the_settings_that_it_was_fitted_under(corpus, tmp_path):
    succeed("calibrate", corpus.model("sentences/cpu"), corpus.sentences, "--out", out := tmp_path / "a.safetensors")
    changes = [], ["method.samples=6"], ["method.samples=1"]
    assert [set(posdiff.load(out, overrides=one).calibration) for one in changes] == [{"plain"}, {"plain"}, set()]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("puzzle", "search"),
        ("puzzle-0.2", "search"),
        ("puzzle-0.1", "search"),
        ("text", "reranked"),
        ("story", "reranked"),
        ("puzzle", "search, with few pieces"),
        ("puzzle", "search, with blank pieces"),
    ],
)
def test_each_shipped_model_holds_its_calibration(name, kind):
    assert kind in read_models(find_model(name))[1]["calibration"]
