from collections import Counter
from random import Random

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from posdiff.io import drawn
from posdiff.io.bundled import photograph
from posdiff.io.images import encode_image
from posdiff.puzzle.task import PuzzleTask

WIDE = {"share": 0.3, "grids": "3x3", "piece": 24, "erosion": 4}
STRIPS = {"share": 0.2, "grids": "1x9", "piece": "40x1"}


def test_cuts_keep_their_grid_piece_and_erosion_together_and_come_in_their_shares():
    task, rng = PuzzleTask(grids="2x2", piece=8, augment={"cuts": [WIDE, STRIPS]}), np.random.default_rng(0)
    kinds = Counter(
        task.augment.shape(task.augment.cuts, task.grids[0], task.piece, task.damage, rng) for _ in range(2000)
    )
    shares = {(str(grid), str(piece), damage.erosion): count / 2000 for (grid, piece, damage), count in kinds.items()}
    assert shares == pytest.approx(
        {("3x3", "24x24", 4): 0.3, ("1x9", "40x1", 0): 0.2, ("2x2", "8x8", 0): 0.5}, abs=0.04
    )


@pytest.mark.parametrize(("cuts", "message"), [([WIDE] * 4, "more than 1"), ([WIDE | {"erosion": 11}], "too small")])
@pytest.mark.parametrize("key", ["cuts", "page_cuts"])
def test_cuts_that_cannot_be_are_refused(key, cuts, message):
    with pytest.raises(ValidationError, match=message):
        PuzzleTask(augment={key: cuts})


def test_a_page_is_cut_in_its_own_ways():
    task = PuzzleTask(augment={"cuts": [WIDE | {"share": 1}], "page_cuts": [STRIPS | {"share": 1}]})
    page = encode_image(drawn.page(Random(0), (600, 400), drawn.TRAINING_FONTS), "png")
    for data, grid in ((page, (1, 9)), (photograph("chelsea.png").read_bytes(), (3, 3))):
        assert task.sample({"png": data}, np.random.default_rng(0)).given.grid == grid


def test_a_whole_picture_loses_one_jpeg_block_so_that_its_pieces_begin_at_every_phase():
    task, rng = PuzzleTask(grids="2x2", piece=104, augment={"crop": 0.3, "whole": 1}), np.random.default_rng(0)
    coordinates = np.dstack([*np.indices((224, 224)), np.zeros((224, 224))]).astype(np.uint8)
    record = {"png": encode_image(Image.fromarray(coordinates), "png")}
    corners = np.array([task.sample(record, rng).given.elements[[0, -1], [0, -1], [0, -1], :2] for _ in range(200)])
    first, last = corners.astype(int).swapaxes(0, 1)
    assert set(first.ravel()) == set(range(17))
    assert np.abs(last - first - 207).max() <= 1


@pytest.mark.parametrize("draw", [drawn.page, drawn.screen, drawn.diagram])
def test_drawings_follow_their_seed(draw):
    first, again, other = (draw(Random(seed), (300, 200), drawn.TRAINING_FONTS) for seed in (0, 0, 1))
    assert (first.size, first.mode) == ((300, 200), "RGB")
    assert first == again != other


@pytest.mark.parametrize("font", [*drawn.TRAINING_FONTS, *drawn.VALIDATION_FONTS, *drawn.TEST_FONTS])
def test_a_page_in_each_font_has_ink_within_a_blank_margin(font):
    pixels = np.asarray(drawn.page(Random(0), (400, 200), [font]).convert("L"))
    assert (pixels < 128).mean() > 0.01
    assert np.ptp(pixels[:, :8]) == np.ptp(pixels[:4]) == 0
