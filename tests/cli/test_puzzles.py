import json

import numpy as np
import pytest
from PIL import Image, ImageSequence

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.io.images import encode_image, read_image
from posdiff.puzzle.detect import detect_grid
from posdiff.puzzle.pieces import assemble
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
    assert "48 tiles do not fit" in cli("solve", "tiles", "--grid", "6x7", "--out", "no.png").err
    Image.new("RGB", (9, 9)).save("tiles/tile 3.PNG")
    assert "tile 3.PNG is 9x9" in cli("solve", "tiles", "--out", "no.png").err


@pytest.mark.parametrize("ending", ["png", "jpg"])
@pytest.mark.parametrize(("grid", "piece"), [("12x12", 32), ("3x4", 96), ("5x9", "20x36"), ("20x30", 8)])
def test_grids_are_detected(grid, piece, ending):
    pieces = puzzle(grid, piece, name="coffee.png").given.elements
    mixed = read_image(
        encode_image(assemble(pieces, np.arange(len(pieces)), Grid.parse(grid)), ending, quality=80), "mixed"
    )
    assert str(detect_grid(np.asarray(mixed))) == grid


def test_a_strip_is_detected_if_its_cuts_show_and_not_guessed_if_most_are_whole():
    strips = np.split(picture("1x6", 50, "coffee.png"), 6, axis=1)
    assert str(detect_grid(np.hstack([strips[at] for at in (3, 0, 5, 2, 4, 1)]))) == "1x6"
    with pytest.raises(InputError, match="give --grid"):
        detect_grid(np.hstack([strips[at] for at in (0, 2, 3, 4, 5, 1)]))


def test_scramble_crops_to_fit_and_says_so():
    assert (
        "keeping the middle 190x252"
        in succeed("scramble", "whole.png", "--grid", "5x7", "--erosion", 1, "--out", "m.png").err
    )
    assert Image.open("m.png").size == (7 * 34, 5 * 36)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve whole.png --grid 5x7 --out no.png", "does not divide an image 192 px high"),
        ("solve whole.png --out no.png", "cannot see where"),
        ("solve whole.png --grid 400x400 --out no.png", "limit"),
        ("solve whole.png --grid 6x8 --piece 16 --out no.png", "not the 16x16"),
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
