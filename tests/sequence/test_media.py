"""Pages and frames, through `posdiff order` and `posdiff pack story`."""

import json
import zipfile
from itertools import permutations
from pathlib import Path

import av
import numpy as np
import pyarrow
import pyarrow.parquet
import pypdfium2
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from posdiff.core.sets import Example
from posdiff.io.images import encode_image
from posdiff.io.pdfs import read_pdf
from posdiff.io.sources import open_source
from posdiff.sequence.arranging import PairScores, arranged
from posdiff.sequence.story import StoryTask
from support import cli, page, picture, succeed

MIXED = [3, 0, 4, 2, 1]
PROSE = [
    [
        "Tides of the Northern Estuary",
        "Abstract",
        "We measured the tide at nine stations for a year, and found that the",
    ],
    [
        "sandbanks delay it by an hour.",
        "2 Gauges",
        "Each gauge was read twice a day by a volunteer from the harbour, who",
    ],
    ["wrote the reading in the harbour log.", "3 Currents", "Figure 1: The ebb at the mouth.", "The ebb is stronger."],
    ["4 Conclusion", "Figure 2: The delay by station.", "The ebb at the mouth shapes the banks."],
    ["References", "[1] Marsh. Estuaries, 1999.", "[2] Quay. Banks, 2004."],
]
WORDLESS = [[f"{'lorem ipsum dolor'[index:]} sit amet."] for index in range(5)]
FRAMES = [Image.fromarray(picture("5x9")[:, 9 * index : 9 * index + 160]) for index in range(5)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_pdf(name, pages, order, footer=""):
    with PdfPages(name) as pdf:
        for index in order:
            figure = Figure((8, 11))
            figure.text(0.5, 0.04, footer.format(index + 11))
            for row, line in enumerate(pages[index]):
                figure.text(0.1, 0.8 - 0.03 * row, line)
            pdf.savefig(figure)


def ordered(*arguments):
    ran = succeed("order", *arguments, "--json")
    return json.loads(ran.out), ran.err


def write_video(name, frames):
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 10, width=160, height=160, bit_rate=4_000_000)
        for frame in [*map(av.VideoFrame.from_image, frames), None]:
            container.mux(stream.encode(frame))


@pytest.mark.parametrize(("pages", "footer"), [(PROSE, ""), (WORDLESS, "{}"), (WORDLESS, "Report 2020, page {} of 15")])
def test_pages_are_moved_and_not_changed(pages, footer):
    write_pdf("mixed.pdf", pages, MIXED, footer)
    write_pdf("whole.pdf", pages, range(5), footer)
    found, _ = ordered("mixed.pdf", "--out", "ordered.pdf")
    assert found["slots"] == MIXED
    assert found["input_chance"] < 0.01 < 0.7 < np.mean(found["confidence"])
    assert list(read_pdf(Path("ordered.pdf"), 300)) == list(read_pdf(Path("whole.pdf"), 300))
    assert "Matplotlib" in pypdfium2.PdfDocument("ordered.pdf").get_metadata_value("Creator")


def test_the_order_of_the_file_tells_the_model_nothing():
    orders = []
    for order in (range(5), MIXED):
        write_pdf("mixed.pdf", WORDLESS, order)
        orders.append(np.array(order)[np.argsort(ordered("mixed.pdf")[0]["slots"])].tolist())
    assert orders[0] == orders[1]


def test_scans_go_by_their_looks_and_say_so():
    FRAMES[0].save("scans.pdf", save_all=True, append_images=FRAMES[1:])
    found, said = ordered("scans.pdf")
    assert "5 of the 5 pages hold no text" in said
    assert np.mean(found["confidence"]) < 0.6


def test_a_broken_or_encrypted_pdf_is_named():
    pypdfium2.PdfDocument.new().save("empty.pdf")
    said = cli("order", "empty.pdf").err  # PDFium keeps the code of an earlier error in the process
    assert "empty.pdf has no pages" in said or ("cannot read empty.pdf" in said and "Success" not in said)
    Path("broken.pdf").write_text("%PDF-1.4\nnothing")
    assert "cannot read broken.pdf as a PDF" in cli("order", "broken.pdf").err
    write_pdf("open.pdf", WORDLESS, [0, 1])
    lock = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"
    Path("locked.pdf").write_bytes(
        Path("open.pdf").read_bytes().replace(b"trailer\n<<", b"trailer\n<< " + lock.encode())
    )
    assert "locked.pdf is encrypted" in cli("order", "locked.pdf").err
    assert "leave out --model" in cli("order", "open.pdf", "--model", "text").err


def test_frames_are_copied_in_order_and_a_pin_gives_the_direction():
    Path("frames").mkdir()
    for name, index in zip("abcde", MIXED, strict=True):
        FRAMES[index].save(f"frames/{name}.jpg")
    found, said = ordered("frames", "--out", "ordered")
    assert found["slots"] in (MIXED, [4 - slot for slot in MIXED])
    assert "is a guess" in said
    assert sorted(found["confidence"])[-2] <= 0.5
    Path("ordered/001-mine.jpg").write_text("mine")
    for first, names in (("frames/c.jpg", "cadeb"), ("b.jpg", "bedac")):
        found, said = ordered("frames", "--first", first, "--out", "ordered")
        assert min(found["confidence"]) > 0.75
        assert not said
        copies = sorted(set(Path("ordered").iterdir()) - {Path("ordered/001-mine.jpg")})
        assert [one.read_bytes() for one in copies] == [Path(f"frames/{name}.jpg").read_bytes() for name in names]
    assert Path("ordered/001-mine.jpg").read_text() == "mine"
    assert "lie within it" in cli("order", "frames", "--out", "frames/ordered").err
    assert "a folder, a .gif or a picture" in cli("order", "frames", "--out", "ordered.pdf").err


@pytest.mark.parametrize("loop", [None, 0, 3])
def test_a_gif_keeps_its_frames_their_times_and_its_loops(loop):
    mixed, durations = [FRAMES[index].convert("L") for index in MIXED], [50 + 10 * index for index in MIXED]
    mixed[0].save("mixed.gif", save_all=True, append_images=mixed[1:], duration=durations, loop=loop)
    ordered("mixed.gif", "--first", 2, "--out", "ordered.gif")
    for index, frame in enumerate(ImageSequence.Iterator(Image.open("ordered.gif"))):
        np.testing.assert_array_equal(frame.convert("L"), FRAMES[index].convert("L"))
        assert frame.info["duration"] == 50 + 10 * index
    assert (index, Image.open("ordered.gif").info.get("loop")) == (4, loop)


@pytest.mark.parametrize("sides", [(160, 320), (320, 160)])
def test_frames_of_two_sizes_are_each_whole_in_a_gif(sides):
    Path("frames").mkdir()
    for index, frame in enumerate(FRAMES):
        frame.resize((sides[index % 2],) * 2).save(f"frames/{index}.png")
    ordered("frames", "--first", "0.png", "--out", "ordered.gif")
    for frame, wanted in zip(ImageSequence.Iterator(Image.open("ordered.gif")), FRAMES, strict=True):
        assert np.abs(np.asarray(frame.convert("RGB").resize((40, 40)), float) - wanted.resize((40, 40))).mean() < 3


@pytest.mark.parametrize("name", ["mixed.mp4", "mixed.zip"])
def test_a_video_or_a_zip_gives_a_strip_of_thumbnails(name):
    write_video("mixed.mp4", [FRAMES[index] for index in MIXED])
    with zipfile.ZipFile("mixed.zip", "w") as archive:
        for at, index in enumerate(MIXED):
            archive.writestr(f"{at}.png", encode_image(FRAMES[index], "png"))
    assert ordered(name, "--last", 3, "--out", "strip.png")[0]["slots"] == MIXED
    first = np.asarray(Image.open("strip.png").crop((8, 8, 200, 200)), float)
    assert np.argmin([np.abs(first - frame.resize((192, 192))).mean() for frame in FRAMES]) == 0


def test_a_playlist_is_not_taken_for_a_video():
    write_video("real.mp4", FRAMES)
    Path("list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    assert "cannot read the video list.mp4" in cli("order", "list.mp4").err


def test_text_is_written_as_it_would_be_printed():
    Path("text.txt").write_text("One came.\nTwo came.\nThree came.\n")
    printed = succeed("order", "text.txt", "--model", "random", "--plain", "--out", "ordered.txt").out
    assert Path("ordered.txt").read_text() == printed
    Path("ordered.txt").write_text("mine")
    assert "--overwrite" in cli("order", "text.txt", "--model", "random", "--out", "ordered.txt").err


def packed(*arguments):
    succeed("pack", "story", *arguments, "--out", "shards")
    return [StoryTask().elements(record) for record in open_source("shards", "story")]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_table_of_stories_may_lack_a_picture_or_a_caption(ending):
    page(0).save("0.png")
    page(1).save("1.png")
    rows = [("a", 2, "1.png", ""), ("b", 1, "", "x"), ("a", 1, "0.png", "first"), ("b", 2, "1.png", "y")]
    rows = [dict(zip(("Story ID", "page", "picture", "caption"), row, strict=True)) for row in rows]
    Path("t.csv").write_text(
        "".join(";".join(map(str, row)) + "\r\n" for row in [rows[0], *map(dict.values, rows)]), "utf-16"
    )
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    held = [row | {"picture": {"bytes": Path(row["picture"]).read_bytes()} if row["picture"] else None} for row in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(held), "t.parquet")
    found = [[(image and image.tobytes(), text) for image, text in story] for story in packed(f"t.{ending}")]
    first, second = page(0).tobytes(), page(1).tobytes()
    assert sorted(found, key=lambda story: story[0][1]) == [
        [(first, "first"), (second, None)],
        [(None, "x"), (second, "y")],
    ]


def test_folders_videos_and_pdfs_are_packed():
    Path("all/book").mkdir(parents=True)
    for number in (9, 10):
        page(number - 9).save(f"all/book/page {number}.png")
    Path("all/book/page 10.txt").write_text("the end")
    write_video("all/clip.mp4", FRAMES)
    write_pdf("all/paper.pdf", PROSE, range(5))
    book, clip, paper = sorted(packed("all", "--frames", 3), key=len)
    assert [(image.tobytes(), text) for image, text in book] == [
        (page(0).tobytes(), None),
        (page(1).tobytes(), "the end"),
    ]
    for (image, _), frame in zip(clip, FRAMES[::2], strict=True):
        assert np.abs(np.asarray(image, float) - frame).mean() < 4
    assert [text.splitlines() for _, text in paper] == PROSE


@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_search_finds_the_best_of_all_orders(size):
    rng = np.random.default_rng(size)
    scores = PairScores(rng.normal(size=(size + 1, size + 1)), rng.normal(size=(size, size)))
    best = max(map(np.array, permutations(range(size))), key=scores.of)
    assert arranged(scores, Example.in_order([""] * size).given, 1, 1).slots.argsort().tolist() == best.tolist()


def test_the_search_gives_the_same_on_any_number_of_cores(monkeypatch):
    rng, given = np.random.default_rng(0), Example.in_order([""] * 40).given
    scores, found = PairScores(rng.normal(size=(41, 41)), rng.normal(size=(40, 40)) / 10), []
    for cores in (1, 8):
        monkeypatch.setattr("posdiff.sequence.arranging.usable_cores", lambda cores=cores: cores)
        solution = arranged(scores, given, 1, 5)
        found.append(
            (solution.confidence.tolist(), [(slots.tolist(), score) for slots, score in solution.alternatives])
        )
    assert found[0] == found[1]
    assert len(found[0][1]) == 5
