"""What `solve` and `scramble` keep of a picture's file, and which files they replace."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from posdiff.core.grid import Grid
from posdiff.puzzle.pieces import assemble, cut
from support import cli, picture, succeed

WHOLE = picture("4x4")
GREY = np.asarray(Image.fromarray(WHOLE).convert("L"))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LOW_BITS = np.random.default_rng(0).integers(16, size=WHOLE.shape, dtype=np.uint16)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def there_and_back(name, *damage):
    ending = Path(name).suffix
    succeed("scramble", name, "--grid", "4x4", *damage, "--out", f"mixed{ending}")
    succeed("solve", f"mixed{ending}", "--grid", "4x4", "--out", f"solved{ending}")
    return f"solved{ending}"


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.png", Image.fromarray(WHOLE)),
        ("a.png", Image.fromarray(GREY)),
        ("a.png", Image.fromarray(GREY.astype(np.uint16) * 16 + LOW_BITS[..., 0])),
        ("a.tif", Image.fromarray(GREY.astype(np.uint16) * 256 + LOW_BITS[..., 0])),
        ("a.tif", Image.fromarray(GREY / np.float32(255.5))),
        ("a.tif", Image.fromarray(WHOLE).convert("CMYK")),
    ],
    ids=["rgb", "grey", "12 bits", "16 bits", "float", "cmyk"],
)
def test_values_profile_and_resolution_come_back(name, image):
    image.save(name, icc_profile=PROFILE, dpi=(300, 600))
    solved = Image.open(there_and_back(name))
    assert (solved.mode, solved.info["icc_profile"]) == (image.mode, PROFILE)
    assert solved.info["dpi"] == pytest.approx((300, 600), abs=0.01)
    np.testing.assert_array_equal(solved, image)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_colour_comes_back_and_missing_pieces_are_clear(name):
    deep = WHOLE.astype(np.uint16) * 256 + LOW_BITS
    cv2.imwrite(name, deep[..., ::-1])
    read = tifffile.imread if name == "a.tif" else lambda name: cv2.imread(name, -1)[..., [2, 1, 0, -1]]
    np.testing.assert_array_equal(read(there_and_back(name))[..., :3], deep)
    solved = read(there_and_back(name, "--missing", 0.07))
    assert np.unique(solved[..., 3], return_counts=True)[1].tolist() == [32 * 32, 15 * 32 * 32]
    np.testing.assert_array_equal(solved[solved[..., 3] == 65535, :3], deep[solved[..., 3] > 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_stands_as_its_exif_says_and_keeps_its_gamma(orientation):
    exif, chunks = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = orientation
    chunks.add(b"gAMA", (55_000).to_bytes(4))
    Image.fromarray(WHOLE[:64]).save("a.png", exif=exif, pnginfo=chunks)
    succeed("scramble", "a.png", "--grid", "1x1", "--out", "b.png")
    np.testing.assert_array_equal(Image.open("b.png"), ImageOps.exif_transpose(Image.open("a.png")))
    assert Image.open("b.png").info == {"gamma": 0.55}


def test_a_format_that_holds_less_gets_what_it_can_and_a_warning():
    Image.fromarray(GREY.astype(np.uint16) * 257).save("a.png")
    assert "gets 8 bits" in succeed("scramble", "a.png", "--grid", "1x1", "--out", "b.bmp").err
    np.testing.assert_array_equal(Image.open("b.bmp"), GREY)


@pytest.mark.parametrize("name", ["rocket.jpg", "chelsea.png", "coffee.png"])
def test_a_whole_jpeg_is_refused_or_comes_back_unchanged(name):
    errors = ""
    for quality in (5, 12, 30):
        Image.fromarray(picture("6x8", 8, name)).save("whole.jpg", quality=quality)
        ran = cli("solve", "whole.jpg", "--json")
        assert ran.status == 2 or json.loads(ran.out)["slots"] == sorted(json.loads(ran.out)["slots"])
        errors += ran.err
    assert "looks whole" in errors


def test_a_picture_that_is_half_scrambled_needs_no_flags():
    order, rng = np.arange(64), np.random.default_rng(0)
    moved = rng.choice(64, 32, replace=False)
    order[moved] = rng.permutation(moved)
    assemble(cut(picture("8x8"), Grid(8, 8)), order.argsort(), Grid(8, 8)).save("a.png")
    assert json.loads(succeed("solve", "a.png", "--json").out)["slots"] == order.tolist()


def test_two_swapped_pieces_are_still_put_back():
    order = [5, *range(1, 5), 0, *range(6, 16)]
    pieces = cut(WHOLE, Grid(4, 4))[order].reshape(4, 4, 32, 32, 3).swapaxes(1, 2)
    Image.fromarray(pieces.reshape(WHOLE.shape)).save("a.png")
    assert json.loads(succeed("solve", "a.png", "--grid", "4x4", "--json").out)["slots"] == order


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("scramble whole.png --grid 4x4 --out b.png", "b.png"),
        ("solve a.png --grid 4x4 --model gallagher --out b.bmp", "b.bmp"),
        ("solve a.png whole.png --grid 4x4 --model gallagher --out folder", "folder/a.png"),
        ("solve a.png --grid 4x4 --pictures auto --out b.png", "b-1.png"),
        ("solve a.png --grid 4x4 --json --animation b.gif", "b.gif"),
        ("report gallagher --shards {} --limit 1 task.grids=2x2 --out b.html", "b.html"),
    ],
)
def test_only_empty_files_and_posdiffs_own_are_replaced(corpus, command, target):
    Image.fromarray(WHOLE).save("whole.png")
    succeed("scramble", "whole.png", "--grid", "4x4", "--out", "a.png")
    words, target = command.format(corpus.puzzles).split(), Path(target)
    target.parent.mkdir(exist_ok=True)
    target.touch()
    succeed(*words)
    succeed(*words)
    target.write_bytes(edited := target.read_bytes() + b"mine")
    assert "add --overwrite" in cli(*words).err
    assert target.read_bytes() == edited
    succeed(*words, "--overwrite")
    assert target.read_bytes() != edited
