import json
import re
import shutil

import numpy as np

from posdiff.config.loading import as_yaml, load_run_config
from posdiff.evaluation.report.curves import _panels
from posdiff.evaluation.report.findings import examine
from posdiff.evaluation.report.words import typical_words
from posdiff.evaluation.system import System
from posdiff.io.charts import chart, draw_paths
from support import ROOT, succeed

HOSTILE = "<script>alert(1)</script> {{ 7 * 7 }}"


def test_report_is_one_page_in_which_users_text_stays_text(corpus, tmp_path):
    (tmp_path / "texts.txt").write_text(
        "".join(f"first {HOSTILE} <eos> then a{n} <eos> finally done\n" for n in range(5))
    )
    succeed("pack", "sentences", tmp_path / "texts.txt", "--out", tmp_path / "shards")
    runs = {
        tmp_path / "<b>$x^$": (corpus.model("sentences/cpu"), [*corpus.text_run(), f"data.val={tmp_path / 'shards'}"]),
        tmp_path / "puzzle": (ROOT / "tests/fixtures/v1/model.safetensors", corpus.puzzle_run()),
    }
    for run, (model, arguments) in runs.items():
        run.mkdir()
        shutil.copy(model, run / "model.safetensors")
        (run / "config.yaml").write_text(as_yaml(load_run_config(arguments)))
        (run / "metrics.jsonl").write_text('{"step": 1, "loss": 2}\n{"step": 2, "val_score": 0.5}\n{"step": 3, "lo')
    succeed("report", *runs, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert "shuffles of 11 samples" in page
    assert "<th>3x4 direct %</th>" in page


def test_a_report_says_how_runs_differ_and_keeps_unlike_losses_apart(corpus, tmp_path):
    runs = {"a": [], "b": ["train.lr=0.5"], "c": ["method.loss=mse"]}
    for name, changes in runs.items():
        shutil.copytree(ROOT / "tests/fixtures/v1", tmp_path / name, ignore=shutil.ignore_patterns("[!m]*"))
        (tmp_path / name / "config.yaml").write_text(as_yaml(load_run_config([*corpus.puzzle_run(), *changes])))
        (tmp_path / name / "metrics.jsonl").write_text('{"step": 1, "loss": 2}\n{"step": 1, "val_score": 1}\n')
    systems = [System(tmp_path / name) for name in runs] + [System("random")]
    (findings,) = examine(systems, None, ["task.grids=3x3"], 4, None)
    assert findings.differences == {
        "method.loss": ["robust", "robust", "mse", ""],
        "train.lr": ["0.004", "0.5", "0.004", ""],
    }
    losses = [[row for row, _ in curves] for panel, curves in _panels(findings).items() if not panel.is_score]
    assert losses == [[0, 1], [2]]
    shown = [item for gallery in findings.examples.values() for item in gallery]
    assert {len(item.views) for item in shown} == {1 + len(systems)}


def test_a_perfect_solve_is_never_among_the_worst(corpus, tmp_path):
    sizes = [3 + index % 3 for index in range(30)]
    (tmp_path / "right.jsonl").write_text("".join(json.dumps({"slots": list(range(size))}) + "\n" for size in sizes))
    (findings,) = examine([System(tmp_path / "right.jsonl")], str(corpus.sentences), [], 30, None)
    assert list(findings.examples) == ["Best"]


def test_contractions_stay_whole():
    words = typical_words([["he could n't", "she couldn’t", "it 's so"]] * 4)
    assert {word for own in words for word, _ in own} == {"he", "she", "couldn't", "it's", "so"}


def test_typical_words_are_those_of_their_position():
    words = typical_words([["once the", "so the", "end the"]] * 4)
    assert [[word for word, _ in own] for own in words] == [["once"], [], ["so"], [], ["end"]]


def test_a_model_is_described_by_its_parts_and_their_backbones():
    words = load_run_config(["baselines/ranktxnet_cpu"]).in_words()
    assert words == "The ranktxnet method, the finetuned encoder (sentence-transformers/all-MiniLM-L6-v2)"


def test_a_position_beyond_the_plot_is_drawn_at_its_edge():
    axes = chart((2, 2), "")
    axes.set(xlim=(0, 6), ylim=(4, -1))
    draw_paths(axes, np.array([[[-3.0, 1], [2, 9]]]), np.zeros((2, 3)), 80)
    assert axes.collections[-1].get_offsets().tolist() == [[0, 1], [2, 4]]
