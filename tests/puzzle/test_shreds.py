"""Strips of a shredded page, as scanners give them."""

import json
from itertools import permutations

import numpy as np
import pytest
from PIL import Image

import posdiff
from posdiff.core.grid import Grid
from posdiff.core.paths import best_path
from posdiff.puzzle import wear
from posdiff.puzzle.pieces import cut
from scrambling import printed_page
from support import succeed

STRIPS = wear.shredded(cut(printed_page()[:, 32:448], Grid(1, 13)), np.random.default_rng(0))
ORDER = np.random.default_rng(0).permutation(len(STRIPS))


def scanned(number, ground):
    """Tilted, and of its own length."""
    strip = Image.fromarray(STRIPS[number, : len(STRIPS[0]) - 3 * number]).convert("RGBA")
    strip = strip.rotate(0.6 * (number % 5 - 2), Image.Resampling.BICUBIC, expand=True)
    scan = Image.new("RGBA", (70, 830), ground)
    scan.alpha_composite(strip, (4, 10 + number % 3))
    return scan


@pytest.mark.parametrize("ground", [(0, 0, 0, 0), (220, 40, 150, 255)], ids=["transparent", "coloured"])
@pytest.mark.parametrize("source", ["strips", "all.png"])
def test_ragged_tilted_strips_are_straightened_and_ordered(tmp_path, ground, source):
    (tmp_path / "strips").mkdir()
    scans = [scanned(number, ground) for number in ORDER]
    Image.fromarray(np.hstack(scans)).save(tmp_path / "all.png")
    for at, scan in enumerate(scans):
        scan.save(tmp_path / f"strips/{at:02}.png")
    ran = succeed("solve", tmp_path / source, "--json", "--out", tmp_path / "page.png")
    assert "13 strips of paper, and straightened them" in ran.err
    assert json.loads(ran.out)["slots"] == ORDER.tolist()
    assert Image.open(tmp_path / "page.png").width == pytest.approx(13 * 32, abs=26)


def test_blank_strips_go_to_the_margins():
    slots = posdiff.load("shreds").solve([*STRIPS, *np.full_like(STRIPS[:2], 250)], (1, 15)).slots
    assert slots[:13].tolist() == list(range(1, 14))


def test_the_model_says_what_it_cannot_do():
    with pytest.raises(posdiff.InputError, match="upright strips on a 1x12 grid"):
        posdiff.load("shreds").solve(STRIPS[:12], (2, 6))


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_the_best_path_is_that_of_trying_all(size):
    scores = np.random.default_rng(size).normal(size=(size, size))
    best = max(permutations(range(size)), key=lambda path: scores[path[:-1], path[1:]].sum() if size > 1 else 0)
    assert best_path(scores).tolist() == list(best)
