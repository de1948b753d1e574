import json
import random
import shutil
import signal

import pytest
from PIL import Image

from posdiff.io.pack import job, writer
from posdiff.io.shards import metadata, name_of
from posdiff.io.sources import open_source
from support import cli, page, succeed


def names(folder):
    return [name_of(record) for record in open_source(str(folder), None)]


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pictures/nested").mkdir(parents=True)
    for index in range(10):
        page(index % 5).save(folder / f"st. jean.{index}.png")
    return folder.parent


def test_shards_are_reproducible_and_keep_dotted_names(pictures, tmp_path):
    for out in ("a", "b #1?"):
        succeed("pack", "puzzle", pictures, "--out", tmp_path / out, "--shard-samples", 4)
    assert (tmp_path / "a/manifest.json").read_text() == (tmp_path / "b #1?/manifest.json").read_text()
    assert names(tmp_path / "b #1?") == [f"nested/st. jean.{index}.png" for index in range(10)]


def test_seeded_splits_are_disjoint_and_report_overlap(pictures, tmp_path):
    ran = succeed("pack", "puzzle", pictures, "--out", tmp_path / "out", "--split", "0.6,0.2,0.2")
    splits = [names(tmp_path / "out" / split) for split in ("train", "val", "test")]
    assert list(map(len, splits)) == [6, 2, 2]
    assert len({name for split in splits for name in split}) == 10
    ran = succeed("pack", "puzzle", pictures, "--out", tmp_path / "halves", "--split", "a=1,b=1", "--in-order")
    assert ran.out.endswith("b: 5 samples\n")
    assert "overlap" in ran.out.splitlines()[-1]


def test_lists_choose_by_bare_name(pictures, tmp_path):
    (tmp_path / "train.txt").write_text("\ufeffst. jean.3.png\r\n\r\nnested\\st. jean.1.png\r\n")
    ran = succeed("pack", "puzzle", pictures, "--out", tmp_path / "out", "--list", f"train={tmp_path}/train.txt")
    assert names(tmp_path / "out/train") == ["nested/st. jean.3.png", "nested/st. jean.1.png"]
    assert "dropped 8: in no list" in ran.out


def test_wikiarts_lists_take_every_match_and_count_what_is_absent_or_corrupt(tmp_path):
    for index, name in enumerate(["Baroque/a.b.jpg", "Rococo/a.b.jpg", "Rococo/c.jpg", "Rococo/unlisted.jpg"]):
        (path := tmp_path / "wikiart" / name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (16, 16), (60 * index, 0, 0)).save(path)
    (tmp_path / "wikiart/Baroque/corrupt.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / "test.txt").write_text("a.b.jpg\ngone.jpg\ncorrupt.jpg\nc.jpg\na.b.jpg\ngone.jpg\n")
    command = ["pack", "puzzle", tmp_path / "wikiart", "--out", tmp_path / "out", "--list", f"test={tmp_path}/test.txt"]
    assert "line 2: nothing in the input is named 'gone.jpg' (--skip-bad" in cli(*command).err
    assert "dropped 1: in no list" in succeed(*command, "--skip-bad").out
    assert names(tmp_path / "out/test") == ["Baroque/a.b.jpg", "Rococo/a.b.jpg", "Rococo/c.jpg"]
    dropped = json.loads((tmp_path / "out/test/manifest.json").read_text())["dropped"]
    assert dropped == {"listed, but absent": 1, "unreadable image": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "bad.jpg"), (["--skip-bad", "--split", "100,1"], "'val' has no usable"), (["--split", "x"], "shares")],
)
def test_a_failure_leaves_nothing_behind(pictures, tmp_path, options, message):
    (pictures / "bad.jpg").write_text("not a picture")
    ran = cli("pack", "puzzle", pictures, "--out", tmp_path / "new/out", *options)
    assert ran.status == 2
    assert message in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["pictures"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_term_leaves_no_output_and_the_same_command_packs_only_what_is_left_or_has_changed(
    pictures, tmp_path, monkeypatch
):
    command, run, done = ["pack", "puzzle", pictures, "--shard-samples", 2, "--out"], job.run, []

    def counted(one, *arguments):
        if (one.first, len(done)) == (6, 3):
            signal.raise_signal(signal.SIGTERM)
        done.append(one.first)
        run(one, *arguments)

    with monkeypatch.context() as patches:
        patches.setattr(writer, "usable_cores", lambda: 1)
        patches.setattr(job, "run", counted)
        assert cli(*command, tmp_path / "out").status == 128 + signal.SIGTERM
        assert not (tmp_path / "out").exists()
        page(4).save(pictures / "nested/st. jean.2.png")
        assert "2 shard(s) were kept" in succeed(*command, tmp_path / "out").err
    assert done == [0, 2, 4, 2, 6, 8]
    succeed(*command, tmp_path / "unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "pictures", "unbroken"]


def test_the_parts_of_an_array_make_what_one_command_does(pictures, tmp_path):
    command = ["pack", "puzzle", pictures, "--shard-samples", 3, "--split", "4,1", "--out"]
    for part in ("2/3", "0/3"):
        assert "appears when the others are" in succeed(*command, tmp_path / "out", "--part", part).out
    assert "train: 8 samples" in succeed(*command, tmp_path / "out", "--part", "1/3").out
    succeed(*command, tmp_path / "whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert "--part takes I/N" in cli(*command, tmp_path / "other", "--part", "3/3").err


def test_a_seed_gives_the_splits_that_it_always_has(pictures, tmp_path):
    succeed("pack", "puzzle", pictures, "--out", tmp_path / "out", "--split", "7,3", "--seed", 5)
    random.Random(5).shuffle(order := [f"nested/st. jean.{index}.png" for index in range(10)])
    assert (names(tmp_path / "out/train"), names(tmp_path / "out/val")) == (order[:7], order[7:])


def test_missing_input_and_existing_output_are_refused(pictures, tmp_path):
    assert "does not exist" in cli("pack", "puzzle", tmp_path / "gone", "--out", tmp_path / "out").err
    assert "already exists" in cli("pack", "puzzle", pictures, "--out", pictures).err


def test_dropped_texts_are_counted_by_reason(tmp_path):
    (tmp_path / "texts.txt").write_text("a <eos> b\nalone\n" + "x <eos> " * 600 + "\n")
    succeed("pack", "sentences", tmp_path / "texts.txt", "--out", tmp_path / "out")
    dropped = json.loads((tmp_path / "out/manifest.json").read_text())["dropped"]
    assert [(reason.split(" (")[0], count) for reason, count in dropped.items()] == [
        ("only one sentence", 1),
        ("more than 512 sentences", 1),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"original_text": None, "text": ""}, "dropped 1: empty caption"),
        ({"worker_arranged_photo_order": float("inf")}, "annotation 1 is not in the story-in-sequence layout"),
    ],
)
def test_a_bad_annotation_is_counted_or_named(corpus, tmp_path, change, message):
    annotations, images = corpus.story_files
    document = json.loads(annotations.read_text())
    document["annotations"][0][0] |= change
    (tmp_path / "sis.json").write_text(json.dumps(document))
    ran = cli("pack", "story", tmp_path / "sis.json", "--images", images, "--out", tmp_path / "out")
    assert message in ran.out + ran.err


def test_stories_keep_their_order_and_albums_and_count_missing_images(corpus, tmp_path):
    annotations, images = corpus.story_files
    document = json.loads(annotations.read_text())
    document["annotations"][0][0]["photo_flickr_id"] = "gone"
    (tmp_path / "sis.json").write_text(json.dumps(document))
    shutil.copytree(images, tmp_path / "images")
    ran = succeed(
        "pack",
        "story",
        tmp_path / "sis.json",
        "--images",
        tmp_path / "images",
        "--out",
        tmp_path / "out",
        "--split",
        "1,1",
    )
    assert "dropped 1: missing image" in ran.out
    train, val = (
        [metadata(one) for one in open_source(str(tmp_path / "out" / split), "story")] for split in ("train", "val")
    )
    assert not {one["group"] for one in train} & {one["group"] for one in val}
    assert [sentence.split()[0] for sentence in train[0]["sentences"]] == [
        "first",
        "second",
        "then",
        "later",
        "finally",
    ]
