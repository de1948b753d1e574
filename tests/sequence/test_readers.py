import csv
import io
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posdiff import InputError
from posdiff.io.pack.item import Dropped
from posdiff.io.shards import metadata
from posdiff.io.sources import open_source
from posdiff.io.text import STANDARD_INPUT, read_text, tidy
from posdiff.sequence.readers.texts import text_items
from support import cli, succeed

TEXTS = [
    ["Dr. Zoë paid $3.50, then left.", 'She said "no" twice.', "It rained."],
    ["One came.", "Two went; all sat.", "The end."],
]


def table(rows, delimiter=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


ROC = [
    ["storyid", "storytitle", "sentence1", "sentence2", "sentence3"],
    *([n, "T", *text] for n, text in enumerate(TEXTS)),
]
LAYOUTS = {
    "eos": "".join(" <eos> ".join(text) + " \n" for text in TEXTS),
    "quoted eos": table([[" <eos> ".join(text)] for text in TEXTS], "\t"),
    "tsv": table(TEXTS, "\t"),
    "roc": table(ROC),
    "roc with semicolons": table(ROC, ";"),
    "roc with a title": "My stories\n\n" + table([[name.upper() for name in ROC[0]], ROC[1], [""] * 5, ROC[2]]),
    "roc reordered": table([row[::-1] for row in ROC]),
    "rebart": "".join(json.dumps({"shuf_sents": [t[1], t[2], t[0]], "orig_sents": ["2", 0, 1]}) + "\n" for t in TEXTS),
    "plots": table([["Release Year", "Title", "Plot"], *([1901, "T", "\n".join(t) + "[1]"] for t in TEXTS), [""] * 3]),
    "a paragraph a line": "".join(" ".join(text) + "\n" for text in TEXTS),
    "wrapped paragraphs": "\n\n".join(" ".join(text).replace("then ", "then\n") for text in TEXTS),
}


def read(folder, data, name="texts"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    texts = []
    for item in text_items([folder / name], None, "en"):
        try:
            texts.append(item.load().metadata["sentences"])
        except Dropped:
            continue
    return texts


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("lines.txt", lambda texts: "\n".join(map(" ".join, texts))),
        ("paragraphs.txt", lambda texts: "\n\n".join(map("\n".join, texts))),
        ("tabs.tsv", lambda texts: table(texts, "\t")),
        ("prose.jsonl", lambda texts: "\n".join(json.dumps({"text": " ".join(text)}) for text in texts)),
    ],
)
def test_a_text_that_speaks_of_eos_does_not_change_how_the_others_are_split(tmp_path, name, write):
    texts = [*TEXTS * 6, ["Models write tokens.", "They stop at the <EOS> token.", "We study that."]]
    assert read(tmp_path, write(texts), name) == texts


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("encoding", "ending"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n"), ("cp1252", "\r")],
)
def test_every_layout_and_encoding_gives_the_same_texts(tmp_path, layout, encoding, ending):
    assert read(tmp_path, LAYOUTS[layout].replace("\n", ending).encode(encoding)) == TEXTS


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\r\n"), ("utf-16", "\n"), ("cp1252", "\r")])
def test_a_long_file_reads_in_sections_as_it_would_whole(tmp_path, monkeypatch, layout, encoding, ending):
    header = {"roc with a title": 3}.get(layout, layout.startswith(("roc", "plots")))
    *head, body = LAYOUTS[layout].split("\n", header)
    text = "".join(f"{line}\n" for line in head) + (body + "\n\n" * (layout == "wrapped paragraphs")) * 60
    (file := tmp_path / "texts").write_bytes(text.replace("\n", ending).encode(encoding))
    whole = [item.name for item in text_items([file])]
    monkeypatch.setattr("posdiff.io.text._CHUNK", 1501)
    monkeypatch.setattr("posdiff.sequence.readers.sections._FULL", 400)
    assert [item.name for item in text_items([file])] == whole
    assert read(tmp_path, file.read_bytes()) == TEXTS * 60


def test_a_fault_in_a_later_section_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("posdiff.io.text._CHUNK", 200)
    monkeypatch.setattr("posdiff.sequence.readers.sections._FULL", 100)
    with pytest.raises(InputError, match="line 202: 3 cells"):
        read(tmp_path, "sentence1,sentence2\n" + "A.,B.\n" * 200 + "A.,B, or C.\n" + "A.,B.\n" * 99, "a.csv")
    with pytest.raises(InputError, match="begins as <eos> between sentences, but from line"):
        read(tmp_path, "A. <eos> B.\n" * 200 + "It came. It went.\n" * 200)


@pytest.mark.parametrize(
    ("line", "sentences"),
    [
        ('"he said ""hi"". <eos> we left. <eos> "it ended.', ['he said "hi".', "we left.", "it ended."]),
        ('"hi" he said. <eos> "bye"', ['"hi" he said.', '"bye"']),
        ('"One\tcame."\t"Two\nwent."\t"Hi," I said.', ["One came.", "Two went.", '"Hi," I said.']),
        ("他来了。<eos>她走了。", ["他来了。", "她走了。"]),
    ],
)
def test_quoting_leaves_no_mark_of_the_order(tmp_path, line, sentences):
    assert read(tmp_path, line) == [sentences]


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ("Он пришёл. <eos> Она ушла.".encode("cp1251"), "a.txt", "not a text file in UTF-8.*--encoding"),
        (b"\x89PNG\0\0\0\0\1", "a.txt", "not a text file"),
        ("It began.\0 <eos> It went on. <eos> It ended.", "a.txt", "not a text file"),
        ("a,b\n1,2\n", "a.csv", "no header"),
        ("sentence1,sentence2\nA.,B, or C.\n", "a.csv", "line 2: 3 cells"),
        ('title,plot\nA,"One. Two.\nB,Three. Four.\n', "a.csv", "line 2.*quote"),
        ("17\tA.\tB.\n18\tC.\tD.\n", "a.tsv", "ids"),
        ('{"shuf_sents": ["a", "b"], "orig_sents": [0, 0]}', "a.jsonl", "line 1: orig_sents"),
        ('{"sentences": ["a", "b"]}\n{"sent', "a.jsonl", "line 2 is not valid JSON"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, data, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, data, name)


@pytest.mark.parametrize("text", ["½ cup ", "A.\n½ cup ", "17\tA.\tB.\nA.\n", "£5;€3;ñ\nCafé.\n", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_short_files_are_not_taken_for_another_encoding(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_one_windows_byte_garbles_no_other_line(tmp_path, mark):
    lines = ["Zoë’s café.", "3 × 4 m²", "Он пришёл.", "他来了。", "à la", "It’s late.", "£5", "“So…”", "Ñandú"]
    saved = [line.encode("cp1252" if line == "It’s late." else "utf-8") for line in lines]
    (tmp_path / "a.txt").write_bytes(mark.encode() + b"\r\n".join([*saved, saved[0] + saved[5]]))
    assert read_text(tmp_path / "a.txt").split("\n") == [*lines, lines[0] + lines[5]]


@pytest.mark.parametrize("text", ["«\xa0Il a été\xa0» dit-il.", "„Viel Spaß“, sagte er. Ich weiß…", "“CAFÉ” não é"])
def test_windows_bytes_that_would_also_be_utf_8_are_kept(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "a.txt") == text


def test_a_pipe_is_held_to_the_limit(monkeypatch):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=SimpleNamespace(read=lambda size: b"y" * size)))
    with pytest.raises(InputError, match="above the limit of 5,000,000 bytes"):
        read_text(STANDARD_INPUT, limit=5_000_000)


def test_one_column_under_its_header_is_a_table_and_csvs_limit_is_left_alone(tmp_path):
    limit, long = csv.field_size_limit(), "Long" + " word" * 40_000 + "."
    text = f'Plot\n"It grew, slowly. It fell."\nIt came. It went.\n"{long} Yes, it is."\n'
    assert read(tmp_path, text, "a.txt") == [["It grew, slowly.", "It fell."], ["It came.", "It went."]]
    assert csv.field_size_limit() == limit


def test_an_encoding_other_than_utf_8_is_announced_and_any_can_be_named(tmp_path):
    (tmp_path / "western.txt").write_bytes("Café. <eos> Thé.".encode("cp1252"))
    assert "as Windows-1252" in succeed("pack", "sentences", tmp_path / "western.txt", "--out", tmp_path / "a").err
    (russian := tmp_path / "russian.txt").write_bytes("Он пришёл. <eos> Она ушла.".encode("cp1251"))
    succeed("pack", "sentences", russian, "--encoding", "cp1251", "--out", tmp_path / "b")
    assert [metadata(one)["sentences"] for one in open_source(str(tmp_path / "b"), None)] == [
        ["Он пришёл.", "Она ушла."]
    ]
    for name, message in (("klingon", "unknown encoding"), ("ascii", "can't decode")):
        assert message in cli("pack", "sentences", russian, "--encoding", name, "--out", tmp_path / "c").err


SENTENCES = (
    st.text(st.characters(categories=["L", "N", "P", "Zs"]) | st.sampled_from('",;\n'), min_size=1)
    .map(tidy)
    .filter(bool)
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_sentences_survive_a_table(tmp_path_factory, texts, delimiter):
    data = table([("sentence1", "sentence2"), *texts], delimiter)
    assert read(tmp_path_factory.mktemp("table"), data) == [list(text) for text in texts]


def test_a_model_reads_no_colour_codes_or_nulls_that_json_escaped():
    assert tidy("\x1b[31mRed\x1b[0m fox.\0") == "Red fox."
