import numpy as np
import pytest
from PIL import Image

from posdiff import InputError
from posdiff.core.grid import Grid
from posdiff.io.images import encode_image, read_image
from posdiff.puzzle.capture.cutting import Hints, find_cuts, grid_of, piece_of
from scrambling import printed_page, screenshot, shuffled
from support import picture


def seen(pixels, ending="png", **hints):
    saved = read_image(encode_image(Image.fromarray(pixels), ending, quality=80), "mixed")
    cuts = find_cuts(np.asarray(saved), Hints(**hints))
    return str(grid_of(cuts)), piece_of(cuts), tuple(own.pieces[0].start for own in cuts)


def mixed(grid, piece):
    return shuffled(picture(grid, piece, "coffee.png"), grid)


@pytest.mark.parametrize("ending", ["png", "jpg"])
@pytest.mark.parametrize(("grid", "piece"), [("12x12", 32), ("3x4", 96), ("5x9", "20x36"), ("20x30", 8)])
def test_grids_are_detected(grid, piece, ending):
    assert seen(mixed(grid, piece), ending)[0] == grid


def test_a_strip_is_detected_if_its_cuts_show_and_not_guessed_if_most_are_whole():
    strips = np.split(picture("1x6", 50, "coffee.png"), 6, axis=1)
    assert seen(np.hstack([strips[at] for at in (3, 0, 5, 2, 4, 1)]))[0] == "1x6"
    with pytest.raises(InputError, match="give --grid"):
        seen(np.hstack([strips[at] for at in (0, 2, 3, 4, 5, 1)]))


@pytest.mark.parametrize(
    ("grid", "piece"), [("1x128", "192x2"), ("200x1", "1x300"), ("1x60", "160x4"), ("40x1", "7x200")]
)
def test_thin_strips_are_detected(grid, piece):
    assert seen(mixed(grid, piece))[0] == grid


@pytest.mark.parametrize("grid", ["1x16", "5x8", "10x10"])
def test_a_pages_cuts_are_detected_and_its_white_is_no_gutter(grid):
    assert seen(shuffled(printed_page(), grid))[::2] == (grid, (0, 0))


@pytest.mark.parametrize(("gap", "colour", "ending"), [(0, 0, "png"), (1, 255, "png"), (6, 0, "png"), (4, 255, "jpg")])
@pytest.mark.parametrize("margins", [(0, 0, 0, 0), (31, 17, 12, 200)])
def test_gutters_and_margins_are_found(gap, colour, ending, margins):
    shot = screenshot(mixed("4x5", 48), "4x5", gap, margins, colour)
    assert seen(shot, ending) == seen(shot, ending, grid=Grid(4, 5)) == ("4x5", (48, 48), margins[::3])


def test_a_margin_is_found_when_the_grid_divides_the_whole_by_chance():
    assert seen(screenshot(mixed("4x4", 48), "4x4", 0, (8, 8, 8, 8)), grid=Grid(4, 4)) == ("4x4", (48, 48), (8, 8))


def test_lines_that_belong_to_the_picture_are_kept():
    (ruled := picture("1x8", "204x32", "coffee.png").copy())[[40, 81, 122, 163]] = 0
    assert seen(shuffled(ruled, "1x8"))[:2] == ("1x8", (204, 32))
    shot = screenshot(mixed("4x4", 47), "4x4", 4, (0, 0, 0, 0))
    assert seen(shot, grid=Grid(4, 4), gap=0) == ("4x4", (50, 50), (0, 0))
