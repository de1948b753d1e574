import re
import shutil

from posdiff.config.loading import as_yaml, load_run_config
from posdiff.evaluation.report.words import typical_words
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
    assert "<td>3x4</td><td>11</td>" in page


def test_typical_words_are_those_of_their_position():
    words = typical_words([["once the", "so the", "end the"]] * 4)
    assert [[word for word, _ in own] for own in words] == [["once"], [], ["so"], [], ["end"]]
