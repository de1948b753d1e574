"""The container, then the column, then the sentences."""

import csv
import io
import json
import re

import pyarrow.parquet
import pytest

from posdiff.io.shards import metadata
from posdiff.io.sources import open_source
from support import cli, succeed

TEXTS = [
    ["Ann woke, and sat up.", 'She said "no" twice.', "It rained."],
    ["One came.", "Two went; all sat.", "The end came, at last."],
    ["Bo ran.", "He fell, hard.", "He rose."],
]
PROSE, MARKED = [" ".join(text) for text in TEXTS], [" <eos> ".join(text) for text in TEXTS]
ROC = [["storyid", "storytitle", "sentence1", "sentence2", "sentence3"], *([n, "T", *t] for n, t in enumerate(TEXTS))]


def table(rows, delimiter=","):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def pack(tmp_path):
    def run(name, content, *options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode())
        ran = cli("pack", "sentences", tmp_path / name, "--out", tmp_path / "out", *options)
        return ran, [] if ran.status else [
            metadata(one)["sentences"] for one in open_source(str(tmp_path / "out"), None)
        ]

    return run


READABLE = {
    "eos with ids.csv": [table([["id", "text"], *enumerate(MARKED)])],
    "eos with an index.csv": [table([["", "0"], *enumerate(MARKED)])],
    "eos with trailing commas.csv": [table([text, "", ""] for text in MARKED)],
    "one column.csv": [table([["text"], *([text] for text in PROSE)])],
    "one column without a header.csv": [table([text] for text in PROSE)],
    "titles.tsv": [table([["title", "summary"], *(["A title", text] for text in PROSE)], "\t")],
    "numbered.txt": ["\n\n".join(f"{number}. {text}" for number, text in enumerate(PROSE, 1))],
    "bulleted.txt": ["\n".join(f"- {text}" for text in PROSE)],
    "notes.csv": [table([["Title", "Plot"], *(["T", "{}[a]\n\n{}[note 1] {}[2][b]".format(*t)] for t in TEXTS)])],
    "pandas lists.csv": [table([["id", "text"], *enumerate(map(repr, TEXTS))])],
    "named.csv": [table([["text", "Long form"], *(["x", text] for text in PROSE)]), "--column", "long form"],
    "by number.tsv": [table(([n, *text] for n, text in enumerate(TEXTS)), "\t"), "--column", "2,3,4"],
    "stray blank.txt": ["{}\n{}\n\n{}\n".format(*PROSE), "--layout", "lines"],
    "a table.dat": [table([["text"], *([text] for text in PROSE)]), "--layout", "csv"],
    "prose.jsonl": [json_lines({"id": 1, "abstract": text} for text in PROSE)],
    "lists.jsonl": [json_lines({"text": "x", "steps": text} for text in TEXTS), "--column", "steps"],
    "array.json": [json.dumps([{"sentences": text} for text in TEXTS], indent=1)],
}


@pytest.mark.parametrize("name", READABLE)
def test_each_gives_the_same_texts_and_no_warning(pack, name):
    ran, texts = pack(name, *READABLE[name])
    assert texts == TEXTS, ran.err
    assert f"its first text, of 3 sentences: {' | '.join(TEXTS[0])}" in ran.err
    assert "warning" not in ran.err


@pytest.mark.parametrize("column", ["abstract", "steps"])
def test_parquet_holds_prose_or_lists(pack, tmp_path, column):
    pyarrow.parquet.write_table(
        pyarrow.table({"id": [1, 2, 3], "abstract": PROSE, "steps": TEXTS}), tmp_path / "a.parquet"
    )
    assert pack("a.parquet", None, *["--column", column] * (column == "steps"))[1] == TEXTS


@pytest.mark.parametrize("opening", ["Love, Story\n", "We read the title, abstract,\ntext and so on. "])
def test_prose_that_starts_like_a_header_is_read_whole(pack, opening):
    texts = pack("a.txt", f"{opening}{PROSE[0]}\n\n{PROSE[1]}\n")[1]
    assert [" ".join(text).split() for text in texts] == [(opening + PROSE[0]).split(), PROSE[1].split()]


@pytest.mark.parametrize("last", [[7, "T", "One.", "", "Three."], [7, "T", "One.", "Two."]])
def test_a_story_that_lacks_a_sentence_is_dropped_and_counted(pack, last):
    ran, texts = pack("roc.csv", table([*ROC, last]))
    assert texts == TEXTS
    assert "dropped 1: a sentence is missing" in ran.out


def test_blank_lines_after_a_table_are_no_rows(pack):
    assert "dropped" not in pack("roc.csv", table(ROC) + "\r\n\r\n")[0].out


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "{}\n{}\n\n{}\n".format(*PROSE), [], "ambiguous.*--layout lines"),
        ("a.rtf", r"{\rtf1 One. Two.}", [], "save it as plain text"),
        ("a.txt", r"{\rtf1 One. Two.}", [], "save it as plain text"),
        ("a.csv", table([["one", "two"], *zip(PROSE, PROSE, strict=True)]), [], "--column, one of one, two"),
        ("a.csv", table([["one", "two"], *zip(PROSE, PROSE, strict=True)]), ["--column", "x"], "no column 'x'"),
        ("a.jsonl", json_lines([{"a": PROSE[0], "b": PROSE[1]}]), [], "--column, one of a, b"),
        ("a.txt", PROSE[0], ["--language", "german"], "a code such as de"),
    ],
)
def test_what_is_ambiguous_names_the_flag(pack, name, content, options, message):
    ran, _ = pack(name, content, *options)
    assert ran.status == 2
    assert re.search(message, ran.err)


def test_a_region_takes_its_languages_rules(tmp_path):
    (tmp_path / "a.txt").write_text("Er kam am 3. Oktober bzw. Anfang Mai. Sie ging.")
    found = {}
    for language in ("de", "de-DE", "DE_at", "en"):
        succeed("pack", "sentences", tmp_path / "a.txt", "--language", language, "--out", tmp_path / language)
        found[language] = [len(metadata(one)["sentences"]) for one in open_source(str(tmp_path / language), None)]
    assert found["de"] == found["de-DE"] == found["DE_at"] == [2] != found["en"]


@pytest.mark.parametrize(("form", "message"), [("#{}", "'#', 3 are the first"), ("{} ;", "';', 3 are the last")])
def test_a_mark_that_gives_a_place_away_is_warned_of(pack, form, message):
    assert message in pack("a.txt", "\n".join(map(form.format, MARKED)))[0].err
