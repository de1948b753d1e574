import json
import time

import numpy as np
import pytest
import torch

import posdiff
from posdiff.core.method import Frozen
from posdiff.evaluation.feature_cache import with_features
from posdiff.io.sources import open_source
from posdiff.sequence.encoders.language_model import LanguageModel
from posdiff.sequence.sentences import SentencesTask
from support import cli, succeed


def metrics(summary):
    return {case: result["metrics"] for case, result in summary.items()}


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_function_returns_what_the_command_prints_and_names_its_origin(corpus):
    overrides = ["task.grids=3x3", "seed=2"]
    returned = posdiff.evaluate("gallagher", corpus.puzzles, overrides=overrides)
    printed = json.loads(succeed("evaluate", "gallagher", corpus.puzzles, *overrides, "--json").out)
    assert metrics(returned) == metrics(printed)
    assert [printed["3x3"][key] for key in ("model", "data", "overrides")] == [
        "gallagher",
        str(corpus.puzzles),
        overrides,
    ]


@pytest.mark.parametrize("damage", [[], ["task.rotation=true", "task.missing=0.2"]])
def test_puzzle_predictions_score_as_the_model_did(corpus, tmp_path, damage):
    file, test = tmp_path / "p.jsonl", ["task.piece=12", "task.erosion=2", *damage]
    scored = posdiff.evaluate("pomeranz", corpus.puzzles, ["task.grids=[3x3,3x4]", *test], predictions=file)
    assert 0 < scored["3x4"]["metrics"]["direct"]["mean"] < 1
    assert metrics(posdiff.evaluate(file, corpus.puzzles, test)) == metrics(scored)
    if damage:
        assert "task.missing" in cli("evaluate", file, corpus.puzzles).err


def test_predictions_follow_the_true_order_and_a_seed_gives_other_shuffles(corpus, tmp_path):
    files = [tmp_path / f"{number}.jsonl" for number in range(3)]
    for file, seed in zip(files, (0, 0, 1), strict=True):
        succeed("evaluate", "random", corpus.sentences, f"seed={seed}", "--predictions", file)
    first, again, other = map(rows_of, files)
    assert first == again != other
    assert [row["name"] for row in first] == [f"texts.txt:{line}" for line in range(1, 31)]
    for row in first:
        assert row["scores"]["acc"] == np.mean(np.array(row["slots"]) == np.arange(len(row["confidence"])))


def test_predictions_overwrite_no_other_file(corpus, tmp_path):
    (file := tmp_path / "data.jsonl").write_text('{"text": "Mine."}\n')
    assert "something other" in cli("evaluate", "random", corpus.sentences, "--predictions", file).err
    assert rows_of(file) == [{"text": "Mine."}]


def test_seconds_include_a_frozen_encoder_whose_output_is_cached(corpus, monkeypatch):
    model, clock, states = corpus.model("sort_story/pairwise"), [0.0], LanguageModel.states

    def a_second_each(self, sentences):
        clock[0] += len(sentences)
        return states(self, sentences)

    monkeypatch.setattr(LanguageModel, "states", a_second_each)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert posdiff.evaluate(model, corpus.sentences)["all"]["seconds_per_set"] == pytest.approx(4)


def test_a_tasks_settings_have_their_own_cached_features(corpus):
    class Cut(SentencesTask):
        keep: int

        def elements(self, record):
            return super().elements(record)[: self.keep]

    source = open_source(str(corpus.sentences), None)
    frozen = Frozen("zeros", lambda elements: [torch.zeros(1, 2) for _ in elements])
    two, three, again = (with_features(source, Cut(keep=keep), [frozen]).features["zeros"] for keep in (2, 3, 2))
    assert two == again
    assert two[0].sha256 != three[0].sha256
