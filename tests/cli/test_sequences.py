import io
import json
import math
import random
import re

import pytest
from PIL import Image

from posdiff.config.loading import load_run_config
from posdiff.config.model_file import find_model, read_models
from posdiff.io.shards import metadata
from posdiff.io.sources import open_source
from posdiff.sequence.readers.captions import story_request
from support import cli, page, story, succeed

TEXT, ORDER = story(random.Random(7)), [3, 0, 4, 2, 1]


def test_order_shows_confidence_and_next_best_orders_as_plain_text(corpus, tmp_path):
    (file := tmp_path / "text.txt").write_text("".join(f" {TEXT[index]}\r\n\r\n" for index in ORDER), "utf-16")
    model = ["--model", corpus.model("sentences/cpu")]
    found = json.loads(succeed("order", file, *model, "--json", "--animation", tmp_path / "steps.gif").out)
    assert (found["slots"], [one.strip() for one in found["ordered"]], len(found["alternatives"])) == (ORDER, TEXT, 3)
    assert Image.open(tmp_path / "steps.gif").n_frames > 3
    file.write_text("first the [red]cat $x^$ \x1b[2J\nfinally the dog\n")
    shown = succeed("order", file, *model, "--positions", tmp_path / "positions.png").out
    assert "%  first the [red]cat $x^$ \\x1b[2J\n" in shown
    assert shown.endswith("next best: 2 1\nthe input is already in this order\n")


def test_order_takes_several_texts_lists_and_pins(corpus, tmp_path):
    listed = "".join(f"{number}) {TEXT[index]}\n" for number, index in enumerate(ORDER, 1))
    (file := tmp_path / "texts.txt").write_text(f"{listed}\n{TEXT[2]}\n{TEXT[0]}\n{TEXT[1]}\n")
    order = ["order", file, "--model", corpus.model("sentences/cpu")]
    ran = succeed(*order, "--plain", "--renumber")
    assert ran.out.splitlines() == [*(f"{at + 1}) {one}" for at, one in enumerate(TEXT)), "", *TEXT[:3]]
    assert "holds 2 texts" in ran.err
    pinned = [json.loads(line) for line in succeed(*order, "--last", "first", "--json").out.splitlines()]
    assert [one["ordered"][-1] for one in pinned] == [f"2) {TEXT[0]}", TEXT[0]]
    assert "key: 25413\n" in succeed(*order).out
    assert "same element" in cli(*order, "--first", "then", "--last", "then").err
    file.write_text("Он пришёл.\nОна ушла.\n\nAlone.\n", "utf-8")
    warned = succeed(*order).err
    assert "text 1 does not look like English" in warned
    assert "text 2 has only one sentence" in warned


@pytest.mark.parametrize(
    ("name", "recipe", "bases"), [("text", "sentences/general_tuned", 3), ("story", "story/general", 4)]
)
def test_a_shipped_model_is_small_and_names_the_commit_of_each_base(name, recipe, bases):
    (stored,), _ = read_models(path := find_model(name))
    assert path.stat().st_size < 20e6
    assert len(re.findall('"revision":"[0-9a-f]{40}"', stored.config.model_dump_json())) == bases
    assert stored.config.solves_as(load_run_config([recipe]))


def test_order_says_what_it_could_not_download(hub, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (file := tmp_path / "text.txt").write_text("\n".join(TEXT))
    assert re.search(r"(?s)'facebook/bart-base'.*couldn't connect.*encoder\.model=FOLDER", cli("order", file).err)


@pytest.mark.parametrize("named", [[], ["-"]])
def test_order_reads_json_lines_from_standard_input(corpus, monkeypatch, named):
    sets = [[TEXT[index] for index in ORDER if index < size] for size in [5, 3, 4] * 6]
    piped = "".join(json.dumps({"sentences": one}) + "\n" for one in sets)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    ran = succeed("order", *named, "--model", corpus.model("sentences/cpu"), "--json", "seed=1")
    assert [json.loads(line)["ordered"] for line in ran.out.splitlines()] == [TEXT[: len(one)] for one in sets]


def test_each_record_gets_a_line_and_one_that_fails_stops_no_other(corpus, tmp_path):
    texts = [TEXT[1::-1], [], TEXT[:1], ["a"] * 513, [TEXT[1], " ", TEXT[0]], None]
    lines = [json.dumps({"id": number, "sentences": one}) for number, one in enumerate(texts)]
    (file := tmp_path / "texts.jsonl").write_text("\n".join([*lines, '{"id": 6, "sent', json.dumps({"text": "One."})]))
    order = ["order", file, "--model", corpus.model("sentences/cpu")]
    ran = cli(*order, "--json")
    rows = [json.loads(line) for line in ran.out.splitlines()]
    assert [row["record"].get("id") for row in rows] == [*range(6), None, None]
    assert [row.get("slots") for row in rows] == [[1, 0], None, [0], None, [2, 1, 0], None, None, [0]]
    assert "line 4: 513 elements is above the limit" in rows[3]["error"]
    assert (ran.status, "4 of the 8 records" in ran.err) == (2, True)
    rows = [json.loads(line) for line in cli(*order, "--plain").out.splitlines()]
    assert [row.get("sentences") for row in rows[:6]] == [TEXT[:2], *texts[1:4], [TEXT[0], " ", TEXT[1]], None]


def test_plain_output_keeps_tabs_and_the_inputs_order_gets_its_chance(corpus, tmp_path):
    (file := tmp_path / "text.txt").write_text(f"{TEXT[1]}\t[1]\n{TEXT[0]}\n")
    order = ["order", file, "--model", corpus.model("sentences/cpu")]
    assert succeed(*order, "--plain").out == f"{TEXT[0]}\n{TEXT[1]}\t[1]\n"
    found = json.loads(succeed(*order, "--json").out)
    proposed, as_given = (one["score"] for one in found["alternatives"])
    assert found["input_chance"] == pytest.approx(1 / (1 + math.exp(proposed - as_given)))
    assert f"the input's own order: {found['input_chance']:.0%}" in succeed(*order).out


@pytest.mark.parametrize(("header", "form"), [("", "{}\t{}"), ("image,caption\n", '"{}","{}"')])
def test_order_reads_images_with_captions(corpus, tmp_path, header, form):
    for index in ORDER:
        page(index).save(tmp_path / f"page {index}.png")
    (file := tmp_path / "story.txt").write_text(
        header + "".join(form.format(f"page {i}.png", TEXT[i]) + "\n" for i in ORDER)
    )
    assert json.loads(succeed("order", file, "--model", corpus.model("story"), "--json").out)["slots"] == ORDER
    (tmp_path / "page 0.png").unlink()
    assert "page 0.png: No such file" in cli("order", file, "--model", corpus.model("story")).err


def test_a_text_model_does_not_order_pictures_names_as_words(tmp_path):
    (file := tmp_path / "story.tsv").write_text("1.png\tWe left.\n0.png\tWe came.\n")
    assert "1.png: No such file" in cli("order", file, "--model", "random").err
    for index in range(2):
        page(index).save(tmp_path / f"{index}.png")
    assert "leave out --model" in cli("order", file, "--model", "random").err


def test_pages_come_from_the_named_columns_of_a_table(tmp_path):
    page(0).save(tmp_path / "a.png")
    text = 'Export;;\nCaption;Remarks;File name\n"One; two\nthree";ok;a.png\n;;\n'
    request = story_request(text, tmp_path / "story.csv")
    ((span, shown, _),), ((image, caption),) = request.passage.elements, request.content
    assert span.of(text) == '"One; two\nthree";ok;a.png'
    assert (shown, image.size, caption) == ("a.png One; two three", page(0).size, "One; two\nthree")


def test_evaluate_scores_a_model_and_refuses_another_tasks_shards(corpus):
    result = json.loads(succeed("evaluate", corpus.model("sentences/cpu"), corpus.sentences, "--json").out)["all"]
    assert result["sets"] == 30
    assert result["metrics"]["tau"]["low"] > 0.8
    assert "packed for the task 'sentences'" in cli("evaluate", "gallagher", corpus.sentences).err


def test_evaluate_scores_another_systems_predictions(corpus, tmp_path):
    records = [metadata(record) for record in open_source(str(corpus.sentences), None)]
    rows = [{"name": record["name"], "slots": list(range(len(record["sentences"])))[::-1]} for record in records]

    def evaluate(rows):
        (tmp_path / "theirs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return cli("evaluate", tmp_path / "theirs.jsonl", corpus.sentences, "--json")

    assert json.loads(evaluate(rows[::-1]).out)["all"]["metrics"]["tau"]["mean"] == -1
    assert "29 predictions" in evaluate(rows[1:]).err
    assert "line 1: slots must hold each rank" in evaluate([rows[0] | {"slots": [0, 0, 1]}, *rows[1:]]).err
