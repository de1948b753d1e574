import csv
import io
import shutil
import statistics

import numpy as np
import pytest
from scipy import stats

import posdiff
from posdiff.config.loading import as_yaml, load_run_config
from posdiff.config.model_file import StoredModel, write_model
from posdiff.evaluation.intervals import p_value, resampled_means
from support import cli, succeed


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(*arguments):
    lines = csv.DictReader(io.StringIO(succeed("compare", *arguments, "--format", "csv").out))
    return {(line["model"], line["metric"]): line for line in lines}


def test_models_named_solvers_ensembles_and_files_meet_the_same_shuffles(corpus):
    model = corpus.model("sentences/cpu")
    succeed("vote", model, corpus.model("sort_story/pairwise"), "--out", "vote.safetensors")
    chance = posdiff.evaluate("random", corpus.sentences, ["seed=3"], predictions="chance.jsonl")["all"]["metrics"][
        "tau"
    ]
    table = compare("random", model, "vote.safetensors", "chance.jsonl", "--shards", corpus.sentences, "seed=3")
    for name in ("random", "chance.jsonl"):
        assert {key: float(table[name, "tau"][key]) for key in chance} == pytest.approx(chance)
        assert (table[name, "tau"]["best"], table[name, "distance"]["best"]) == ("False", "False")
        assert float(table[name, "tau"]["p"]) < 0.002
    assert "True" in (table[str(model), "distance"]["best"], table["vote.safetensors", "distance"]["best"])


def test_runs_that_differ_only_in_seed_are_one_row(corpus, tmp_path):
    runs = {"a-0": ["seed=0"], "a-1": ["seed=1"], "a-2": ["seed=2"], "lr=1": ["seed=1", "train.lr=1"]}
    for name, changes in runs.items():
        config = load_run_config([*corpus.text_run("sort_story/pairwise"), f"out={name}", *changes])
        write_model(tmp_path / name / "model.safetensors", StoredModel(config, config.build().state_dict()))
        (tmp_path / name / "config.yaml").write_text(as_yaml(config))
    alone = [posdiff.evaluate(name, corpus.sentences)["all"]["metrics"]["tau"]["mean"] for name in runs]
    table = compare(*runs, "--shards", corpus.sentences, "--metrics", "tau")
    assert list(table) == [("a-* (3 seeds)", "tau"), ("lr=1", "tau")]
    found = [float(table["a-* (3 seeds)", "tau"][key]) for key in ("mean", "deviation")]
    assert found == pytest.approx([statistics.mean(alone[:3]), statistics.stdev(alone[:3])])
    assert f"{found[0]:.3f} ± {found[1]:.3f}" in succeed("compare", *runs, "--shards", corpus.sentences).out


def test_the_bootstrap_is_paired_and_agrees_with_a_paired_t_test():
    rng = np.random.default_rng(1)
    first = rng.normal(size=300)
    second = first + rng.normal(0.01, 0.1, 300)
    means = [resampled_means(scores[None], np.ones(300), row) for row, scores in enumerate((first, second))]
    assert p_value(means[0] - means[1]) == pytest.approx(stats.ttest_rel(first, second).pvalue, abs=0.03)
    assert p_value(means[0] - means[0]) == 1


def test_names_stay_text_in_every_format(corpus):
    name = "=a|b_c&<i>$%#{x}\\y\n*.jsonl"
    posdiff.evaluate("random", corpus.sentences, predictions="p.jsonl")
    shutil.copy("p.jsonl", name)

    def table(form):
        return succeed("compare", "random", name, "--shards", corpus.sentences, "--format", form).out

    assert table("markdown").splitlines()[3].startswith(r"| =a\|b\_c\&\<i\>\$%#{x}\\y \*.jsonl | ")
    assert r"=a\textbar{}b\_c\&\textless{}i\textgreater{}\$\%\#\{x\}\textbackslash{}y {*}.jsonl & " in table("latex")
    assert list(csv.reader(io.StringIO(table("csv"))))[-1][0] == f"'{name}"


def test_an_override_reaches_the_models_that_have_its_key(corpus):
    command = ["compare", "puzzle", "gallagher", "--shards", corpus.puzzles, "--limit", 2, "task.grids=[2x2,3x3]"]
    ran = succeed(*command, "method.decoder=greedy")
    assert "gallagher, which has no key for method.decoder=greedy" in ran.err
    assert ran.out.startswith("| model | 2x2 direct % | p | 3x3 direct % | p |")
    assert "none of the models has" in cli(*command, "method.decodr=greedy").err
    assert "different tasks" in cli(*command, corpus.model("sentences/cpu")).err
