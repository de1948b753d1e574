import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from posdiff.core.grid import Grid
from posdiff.puzzle.capture.cutting import Hints
from posdiff.puzzle.capture.tiles import read_tiles
from posdiff.puzzle.pieces import cut
from scrambling import screenshot, shuffled
from support import cli, picture, puzzle, succeed

WHOLE = picture("6x8")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(WHOLE).save("whole.png")


@pytest.mark.parametrize("size", [["--grid", "6×8"], ["--piece", "32"], []])
def test_solving_restores_the_original_pixels(size):
    truth = json.loads(succeed("scramble", "whole.png", "--grid", "6X8", "--out", "mixed.png", "--json").out)
    ran = succeed("solve", "mixed.png", *size, "--out", "solved.png", "--json")
    assert json.loads(ran.out)["slots"] == truth["slots"] != list(range(48))
    assert ("found a 6x8 grid of 32x32 px" in ran.err) == (not size)
    np.testing.assert_array_equal(Image.open("solved.png"), WHOLE)


def test_missing_turned_pieces_with_a_pin_and_pictures():
    damage = ["--missing", 0.1, "--rotation"]
    truth = json.loads(succeed("scramble", "whole.png", "--piece", 32, *damage, "--out", "mixed.png", "--json").out)
    pin = "0={},{},{}".format(*divmod(truth["slots"][0], 8), truth["turns"][0])
    pictures = ["--animation", "steps.gif", "--positions", "positions.png"]
    found = json.loads(
        succeed("solve", "mixed.png", "--rotation", "--pin", pin, "--out", "solved.png", "--json", *pictures).out
    )
    assert (found["slots"], found["turns"]) == (truth["slots"], truth["turns"])
    assert (np.asarray(Image.open("solved.png"))[..., 3] == 0).sum() == 5 * 32 * 32
    assert Image.open("steps.gif").n_frames > 3
    assert Image.open("positions.png").size == (600, 600)


def test_a_folder_of_tiles_finds_its_grid(tmp_path):
    (tmp_path / "tiles").mkdir()
    for index, piece in enumerate(puzzle("6x8").given.elements):
        Image.fromarray(piece).save(f"tiles/tile {index}.PNG")
    assert "found a 6x8 grid" in succeed("solve", "tiles", "--out", "solved.png").err
    np.testing.assert_array_equal(Image.open("solved.png"), WHOLE)
    assert "48 pieces do not fit" in cli("solve", "tiles", "--grid", "6x7", "--out", "no.png").err
    Image.new("RGB", (9, 9)).save("tiles/tile 3.PNG")
    assert "tile 3.PNG is 9x9" in cli("solve", "tiles", "--out", "no.png").err


def test_scramble_crops_to_fit_and_says_so():
    assert (
        "keeping the middle 190x252"
        in succeed("scramble", "whole.png", "--grid", "5x7", "--erosion", 1, "--out", "m.png").err
    )
    assert Image.open("m.png").size == (7 * 34, 5 * 36)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve whole.png --grid 5x7 --out no.png", "cannot cut an image 192 px high and 256 px wide into a 5x7 grid"),
        ("solve whole.png --out no.png", "cannot see where"),
        ("solve whole.png --grid 400x400 --out no.png", "limit"),
        ("solve whole.png --grid 6x8 --piece 16 --out no.png", "of 16x16 px pieces"),
        ("solve whole.png --grid 6x8 --out whole.png", "overwrite"),
        ("solve whole.png --grid 6x8 --out no.txt", "image format"),
        ("solve whole.png --grid 6x8 --out no.png --pin 0=6,0", "outside"),
        ("solve whole.png --grid 6x8 --out no.png --model nowhere", "does not exist"),
        ("solve whole.png --grid 6x8 --out no.png --model gallagher --animation no.gif", "no positions"),
        ("solve gone.png --grid 6x8 --out no.png", "gone.png"),
        ("scramble whole.png --grid 6x8 --out no.jpg --missing 0.1", "transparent"),
        ("scramble whole.png --grid 60x80 --out no.png", "too small"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(tmp_path, arguments, message):
    ran = cli(*arguments.split())
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["whole.png"]


def test_many_puzzles_get_a_line_each_and_a_bad_one_stops_no_other(tmp_path):
    truths = [
        json.loads(succeed("scramble", "whole.png", "--grid", "6x8", "--seed", n, "--out", f"{n}.png", "--json").out)
        for n in range(2)
    ]
    ran = cli("solve", "0.png", "gone.png", "1.png", "--model", "gallagher", "--json")
    first, failed, second = map(json.loads, ran.out.splitlines())
    assert [first["slots"], second["slots"]] == [truth["slots"] for truth in truths]
    assert (ran.status, failed["source"], "gone.png" in failed["error"]) == (2, "gone.png", True)
    assert len(list(tmp_path.iterdir())) == 3
    succeed("solve", "0.png", "1.png", "--model", "gallagher", "--out", "solved")
    np.testing.assert_array_equal(Image.open("solved/1.png"), WHOLE)
    assert "overwrite" in cli("solve", "0.png", "1.png", "--out", ".").err


@pytest.mark.parametrize("option", ["--out", "--positions", "--animation"])
@pytest.mark.parametrize("target", ["tiles/0.png", "tiles/solved.png", "link/deeper/solved.png"])
def test_nothing_is_written_among_the_tiles(tmp_path, option, target):
    (tmp_path / "tiles").mkdir()
    (tmp_path / "link").symlink_to("tiles")
    for index, piece in enumerate(puzzle("2x2").given.elements):
        Image.fromarray(piece).save(f"tiles/{index}.png")
    before = {path: path.read_bytes() for path in tmp_path.glob("tiles/*")}
    assert "among the tiles" in cli("solve", "tiles", "--json", option, target).err
    assert {path: path.read_bytes() for path in tmp_path.glob("tiles/*")} == before


def test_the_animation_runs_from_the_input_to_the_picture():
    succeed("scramble", "whole.png", "--grid", "6x8", "--out", "mixed.png")
    succeed("solve", "mixed.png", "--json", "--animation", "steps.png")
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open("steps.png"))]
    for frame, expected in ((frames[0], "mixed.png"), (frames[-1], "whole.png")):
        difference = np.asarray(frame, float) - Image.open(expected).convert("RGB").resize(frame.size)
        assert abs(difference).mean(0).max() < 25  # so no column is a line


def save_tiles(tiles):
    Path("tiles").mkdir()
    for name, tile in zip(np.random.default_rng(0).permutation(len(tiles)), tiles, strict=True):
        Image.fromarray(tile).save(f"tiles/{name}.tif")


@pytest.mark.parametrize("told", [[], ["--piece", 32], ["--grid", "5x7"]])
def test_an_uncut_remainder_stays_where_it_is(told):
    whole = WHOLE[:173, :235]
    (mixed := whole.copy())[:160, :224] = shuffled(whole[:160, :224], "5x7")
    Image.fromarray(mixed).save("mixed.png")
    assert "a remainder of 13x11 px" in succeed("solve", "mixed.png", *told, "--out", "solved.png").err
    np.testing.assert_array_equal(Image.open("solved.png"), whole)


@pytest.mark.parametrize("told", [[], ["--grid", "6x8"], ["--piece", 32, "--gap", 3, "--crop", "20,9,14,31"]])
def test_gutters_and_margins_are_reported_and_left_out(told):
    Image.fromarray(screenshot(shuffled(WHOLE, "6x8"), "6x8", 3, (20, 9, 14, 31))).save("mixed.png")
    ran = succeed("solve", "mixed.png", *told, "--out", "solved.png")
    assert "(--crop 20,9,14,31)" in ran.err
    assert "(--gap 3)" in ran.err
    np.testing.assert_array_equal(Image.open("solved.png"), WHOLE)


def test_tiles_that_differ_by_a_pixel_come_out_whole():
    whole = WHOLE[:189, :251]
    save_tiles([tile for row in np.array_split(whole, 4) for tile in np.array_split(row, 6, axis=1)])
    succeed("solve", "tiles", "--out", "solved.png")
    np.testing.assert_array_equal(Image.open("solved.png"), whole)


@pytest.mark.parametrize("kind", [np.int32, np.float32])
def test_tiles_of_wide_numbers_share_one_white(kind):
    grey = np.asarray(Image.fromarray(WHOLE).convert("L")).copy()
    grey[:64, :64] //= 255  # so that this tile alone would fit a smaller range
    grey[0, 0] = 1
    values = grey.astype(kind) * 250 if kind is np.int32 else grey.astype(kind)
    save_tiles(list(cut(values, Grid(3, 4))[..., 0]))
    assert min(tile.max() for tile in read_tiles(Path("tiles"), Hints()).rgb) == 1


@pytest.mark.parametrize(("width", "model"), [(1, "paikin-tal"), (2, "puzzle"), (4, "puzzle"), (5, "puzzle")])
def test_thin_strips_are_found_and_ordered(width, model):
    whole = WHOLE[:, : 60 * width] if width < 5 else WHOLE[:, :250]
    Image.fromarray(shuffled(whole, (1, whole.shape[1] // width))).save("mixed.png")
    succeed("solve", "mixed.png", "--model", model, "--out", "solved.png")
    assert any(np.array_equal(Image.open("solved.png"), one) for one in (whole, whole[:, ::-1]))


@pytest.mark.parametrize("count", ["auto", 2])
def test_several_pictures_come_out_as_several_files(count):
    other = picture("5x3", name="coffee.png")
    save_tiles([*cut(WHOLE, Grid(6, 8)), *cut(other, Grid(5, 3))])
    found = json.loads(succeed("solve", "tiles", "--pictures", count, "--out", "out.png", "--json").out)
    assert (found["grids"], sum(found["picture"])) == ([[6, 8], [5, 3]], 15)
    np.testing.assert_array_equal(Image.open("out-1.png"), WHOLE)
    np.testing.assert_array_equal(Image.open("out-2.png"), other)
    assert "can tell pictures apart" in cli("solve", "tiles", "--pictures", 2, "--model", "gallagher", "--json").err


def test_it_says_when_nothing_moved_when_it_probably_failed_and_when_frames_go_unread():
    assert "nothing moved" in succeed("solve", "whole.png", "--grid", "6x8", "--json").err
    noise = [
        Image.fromarray(frame) for frame in np.random.default_rng(0).integers(256, size=(3, 64, 64), dtype=np.uint8)
    ]
    noise[0].save("noise.gif", save_all=True, append_images=noise[1:])
    warned = succeed("solve", "noise.gif", "--grid", "4x4", "--json").err
    assert "has 3 frames, and only the first is read" in warned
    assert "probably not solved" in warned
