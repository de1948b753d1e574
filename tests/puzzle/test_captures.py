"""Puzzles as they reach people, through `posdiff solve` with no flags."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw

import posdiff
from bench import captures
from posdiff.core.grid import Grid
from posdiff.core.sets import Solution
from posdiff.io import patterns, zips
from posdiff.io.bundled import photograph
from posdiff.puzzle import upright
from posdiff.puzzle.capture.continuity import was_whole
from posdiff.puzzle.capture.cutting import Hints
from posdiff.puzzle.capture.misfits import misfits
from posdiff.puzzle.capture.picture import read_picture
from posdiff.puzzle.pieces import assemble, cut, with_whole_turned
from scrambling import shuffled
from support import cli, picture, puzzle, succeed

CAT = Image.open(photograph("chelsea.png")).convert("RGB")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solved(*arguments):
    ran = succeed("solve", *arguments, "--json", "--out", "solved.png", "--overwrite")
    return json.loads(ran.out), ran.err


def save_tiles(tiles):
    Path("tiles").mkdir()
    for index, tile in enumerate(tiles):
        Image.fromarray(tile).save(f"tiles/{index:03}.png")


@pytest.mark.parametrize(
    ("kind", "finding"),
    [("turned", "are turned"), ("mirrored", "are mirrored"), ("compressed", "12x12 grid"), ("window", "--crop"),
     ("rescaled", "found a"), ("region", "the rest of the picture stays"), ("photographed", "--corners")],
)  # fmt: skip
def test_each_kind_is_found_named_and_solved(kind, finding):
    capture = captures.KINDS[kind](CAT, np.random.default_rng(1))
    capture.image.save(name := f"capture.{capture.ending}", quality=capture.quality)
    found, said = solved(name)
    assert found["grid"] == list(capture.grid)
    assert finding in said
    cells, slots = np.array(found["names"], int), np.array(found["slots"])
    assert captures.share_right(capture, cells, slots, may_flip=kind in ("turned", "mirrored")) > 0.95


@pytest.mark.parametrize("empty", [1, 5, 19, 28])
def test_a_sliding_puzzle_keeps_the_outer_row_that_has_its_empty_cell(empty):
    window = Image.new("RGB", (420, 420), (238, 234, 246))
    for cell, piece in enumerate(cut(shuffled(picture("6x5", 48), "6x5"), Grid(6, 5))):
        if cell != empty:
            window.paste(Image.fromarray(piece), (30 + 50 * (cell % 5), 70 + 50 * (cell // 5)))
    ImageDraw.Draw(window).rectangle((0, 0, 420, 32), (40, 60, 110))
    ImageDraw.Draw(window).rectangle((330, 70, 400, 104), (90, 140, 220))
    window.save("window.png")
    found, _ = solved("window.png")
    assert (found["grid"], found["piece"]) == ([6, 5], [48, 48])


def test_a_line_of_print_beside_the_board_adds_no_row():
    captures.window(CAT, np.random.default_rng(20)).image.save("window.png")
    assert solved("window.png")[0]["grid"] == [9, 5]


def test_a_resized_board_keeps_outer_rows_whose_cuts_are_faint():
    board = shuffled(picture("6x8", 40), "6x8").copy()
    board[:80] = np.linspace(120, 200, 80)[:, None, None]
    Image.fromarray(board).resize((363, 273)).save("resized.png")
    assert read_picture(Path("resized.png"), Hints()).grid == (6, 8)


def test_cuts_may_fall_between_pixels():
    Image.fromarray(shuffled(picture("6x8", 40), "6x8")).resize((363, 273)).save("resized.png")
    assert "between pixels" in solved("resized.png")[1]
    whole = np.asarray(Image.fromarray(picture("6x8", 40)).resize((363, 273)), float)
    assert np.abs(np.asarray(Image.open("solved.png")) - whole).mean() < 3


@pytest.mark.parametrize("name", ["brick.png", "rocket.jpg", "motorcycle_left.png", "text.png", "coins.png"])
def test_no_board_is_made_of_a_whole_picture(name):
    ran = cli("solve", photograph(name), "--out", "solved.png")
    assert ran.status == 2 or np.array_equal(Image.open("solved.png"), Image.open(photograph(name)))


def test_a_region_is_mended_in_its_picture_pixel_for_pixel():
    whole, scrambled = picture("8x10"), picture("8x10").copy()
    scrambled[37:197, 50:242] = shuffled(whole[37:197, 50:242], "5x6")
    Image.fromarray(scrambled).save("region.png")
    solved("region.png")
    np.testing.assert_array_equal(Image.open("solved.png"), whole)


def test_the_empty_cell_of_a_sliding_puzzle_goes_to_the_place_that_is_left():
    whole = picture("4x4", 64).copy()
    whole[-64:, -64:] = (20, 20, 90)
    Image.fromarray(shuffled(whole, "4x4")).save("sliding.png")
    assert "is empty" in solved("sliding.png")[1]
    np.testing.assert_array_equal(Image.open("solved.png"), whole)


def test_flags_overrule_what_is_noticed():
    capture = captures.turned(CAT, np.random.default_rng(1))
    capture.image.save("turned.png")
    assert not any(solved("turned.png", "--no-rotation")[0]["turns"])
    capture = captures.photographed(CAT, np.random.default_rng(1))
    capture.image.save("tilted.png")
    found, said = solved("tilted.png")
    corners = said.partition("--corners ")[2].partition(")")[0]
    assert solved("tilted.png", "--corners", corners, "--grid", capture.grid)[0]["slots"] == found["slots"]
    assert "four corners" in cli("solve", "tilted.png", "--corners", "1,2,3", "--json").err


def test_a_few_turned_pieces_are_noticed_and_the_rest_say_which_way_is_up():
    upside_down = picture("6x6", 48)[::-1, ::-1]
    pieces = cut(shuffled(upside_down, "6x6"), Grid(6, 6)).copy()
    pieces[:5] = np.rot90(pieces[:5], axes=(1, 2))
    assemble(pieces, np.arange(36), Grid(6, 6)).save("few.png")
    found, said = solved("few.png")
    assert "are turned" in said
    assert found["turns"] == [3] * 5 + [0] * 31
    np.testing.assert_array_equal(Image.open("solved.png"), upside_down)


def test_colour_that_bled_across_the_cuts_does_not_make_a_puzzle_look_whole():
    rng, grid = np.random.default_rng(0), Grid(14, 20)
    colours = Image.fromarray(rng.integers(40, 216, (20, 28, 3), np.uint8)).resize((400, 280), Image.Resampling.BICUBIC)
    even_light = Image.merge("YCbCr", [Image.new("L", colours.size, 128), *colours.split()[1:]]).convert("RGB")
    slots = rng.permutation(grid.cells)
    assemble(cut(np.asarray(even_light), grid)[slots], np.arange(grid.cells), grid).save("bled.jpg", quality=75)
    assert not was_whole(
        read_picture(Path("bled.jpg"), Hints(grid)),
        replace(Solution.upright(slots), grids=[grid]),
        cuts_were_found=True,
    )


def test_one_mirrored_piece_is_noticed():
    pieces = cut(shuffled(picture("6x6", 48), "6x6"), Grid(6, 6)).copy()
    pieces[7] = pieces[7, :, ::-1]
    assemble(pieces, np.arange(36), Grid(6, 6)).save("one.png")
    assert np.flatnonzero(solved("one.png")[0]["flips"]).tolist() == [7]
    np.testing.assert_array_equal(Image.open("solved.png"), picture("6x6", 48))


def test_shaded_edges_on_every_tile_make_no_misfits():
    pieces = cut(picture("6x6", 48), Grid(6, 6)).copy()
    pieces[:, 0] = pieces[:, :, 0] = 255
    pieces[:, -1] = pieces[:, :, -1] = 0
    assert not misfits(pieces, np.arange(36), Grid(6, 6)).any()


def test_a_surer_solve_that_turns_every_piece_alike_is_no_finding(monkeypatch):
    real = posdiff.Solver.solve

    def surer_when_turned(self, *arguments, rotation, **options):
        solution = real(self, *arguments, rotation=False, **options)
        solution = replace(solution, confidence=np.full(36, 0.99 if rotation else 0.6))
        return with_whole_turned(solution, 2) if rotation else solution

    monkeypatch.setattr(posdiff.Solver, "solve", surer_when_turned)
    Image.fromarray(shuffled(picture("6x6", 48), "6x6")).save("plain.png")
    found, said = solved("plain.png")
    assert "turned" not in said
    assert "mirrored" not in said
    assert found["confidence"] == pytest.approx([0.6] * 36)
    np.testing.assert_array_equal(Image.open("solved.png"), picture("6x6", 48))


def test_oblong_tiles_may_lie_across():
    tiles = puzzle("4x3", "48x80").given.elements
    save_tiles([np.ascontiguousarray(np.rot90(tile, index)) for index, tile in enumerate(tiles)])
    assert "quarter turned" in solved("tiles")[1]
    assert any(np.array_equal(Image.open("solved.png"), np.rot90(picture("4x3", "48x80"), k)) for k in range(4))


def test_strays_are_named_and_set_aside():
    strays = puzzle("3x4", 64, name="retina.jpg").given.elements[:2]
    save_tiles([*puzzle("3x4", 64).given.elements, *strays])
    found, said = solved("tiles")
    assert "012.png, 013.png" in said
    assert found["slots"][12:] == found["picture"][12:] == [-1, -1]
    np.testing.assert_array_equal(Image.open("solved.png"), picture("3x4", 64))


@pytest.mark.parametrize("name", ["brick.png", "grass.png"])
def test_one_texture_is_one_picture(name):
    solution = posdiff.load("puzzle").solve(puzzle("8x8", 48, name=name).given.elements, pictures="auto")
    assert solution.grids == [(8, 8)]


def test_a_zip_is_a_folder_within_its_limits(monkeypatch):
    save_tiles(puzzle("3x4", 64).given.elements)
    with zipfile.ZipFile("tiles.zip", "w") as archive:
        for path in Path("tiles").iterdir():
            archive.write(path, f"../up/{path.name}")
        archive.writestr("__MACOSX/._000.png", "not a picture")
    solved("tiles.zip")
    np.testing.assert_array_equal(Image.open("solved.png"), picture("3x4", 64))
    Path("cut.zip").write_bytes(Path("tiles.zip").read_bytes()[:5000])
    assert "cannot read cut.zip" in cli("solve", "cut.zip", "--json").err
    monkeypatch.setattr(zips, "MAX_ZIP_BYTES", 1000)
    assert "once unpacked, is above the limit" in cli("solve", "tiles.zip", "--json").err


def with_tabs(whole, grid):
    """Each piece on a transparent tile, with a tab to the right and below, and sockets opposite."""
    side, reach, tiles = len(whole) // grid.rows, 12, []
    padded = np.pad(whole, ((reach, reach), (reach, reach), (0, 0)))
    for row, col in np.ndindex(grid):
        mask = Image.new("L", (side + 2 * reach,) * 2)
        pen, middle, end = ImageDraw.Draw(mask), reach + side // 2, reach + side
        pen.rectangle((reach, reach, end - 1, end - 1), 255)
        for x, y, fill in ((end, middle, 255), (middle, end, 255), (reach, middle, 0), (middle, reach, 0)):
            pen.circle((x, y), reach - 2, fill)
        tiles.append(np.dstack([padded[row * side :, col * side :][: mask.height, : mask.width], mask]))
    return tiles


def test_tabbed_pieces_are_right_or_in_doubt():
    save_tiles(with_tabs(picture("4x5", 64), Grid(4, 5)))
    found, _ = solved("tiles", "--grid", "4x5")
    assert found["slots"] == list(range(20)) or np.mean(found["confidence"]) < 0.6


@pytest.mark.parametrize("grid", [Grid(3, 3), Grid(5, 5), Grid(10, 10)], ids=str)
def test_codes_of_black_and_white_squares_are_right_or_in_doubt(grid):
    solver = posdiff.load("puzzle")
    for seed in range(5):
        pieces = cut(np.asarray(patterns.modules(Random(seed), 300).convert("RGB")), grid)
        solution = solver.solve(pieces, grid)
        right = (pieces[solution.slots] == pieces).all((1, 2, 3)).mean()
        assert right > 1 / 2 or solution.confidence.mean() < 0.9


def test_a_board_that_fits_as_well_when_rolled_is_not_sure():
    half = picture("6x3")
    solution = posdiff.load("puzzle").solve(cut(np.hstack([half, half[:, ::-1]]), Grid(6, 6)), (6, 6))
    assert solution.confidence.mean() < 0.9


@pytest.mark.downloads
def test_a_turned_photograph_is_stood_upright():
    if upright.features(np.asarray(CAT)) is None:
        pytest.skip("DINOv2 cannot be downloaded")
    for name in ("chelsea.png", "coffee.png"):
        example = puzzle("5x5", 48, name=name, rotation=True)
        solution = posdiff.load("puzzle").solve(example.given.elements, (5, 5), rotation=True)
        np.testing.assert_array_equal(solution.slots, example.answer.slots)
