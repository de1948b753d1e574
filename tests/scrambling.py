"""Scrambled pictures as other people make them."""

import random

import numpy as np
from PIL import Image, ImageDraw

from posdiff.core.grid import Grid
from posdiff.puzzle.pieces import assemble, cut
from support import NOUNS, OPENERS, VERBS


def shuffled(pixels, grid, seed=0):
    grid = Grid.parse(grid)
    return np.asarray(assemble(cut(pixels, grid), np.random.default_rng(seed).permutation(grid.cells), grid))


def screenshot(pixels, grid, gap, margins, colour=20):
    """With lines between the pieces, and a pale margin: top, right, bottom, left."""
    for axis, count in enumerate(Grid.parse(grid)):
        pixels = np.insert(pixels, np.repeat(np.arange(1, count) * pixels.shape[axis] // count, gap), colour, axis)
    top, right, bottom, left = margins
    return np.pad(pixels, ((top, bottom), (left, right), (0, 0)), constant_values=240)


def printed_page(seed=0):
    rng, page = random.Random(seed), Image.new("RGB", (640, 800), "white")
    for top in range(50, 740, 23):
        words = " ".join(rng.choices(NOUNS + OPENERS + VERBS, k=rng.randint(9, 12)))
        ImageDraw.Draw(page).text((50, top), words, "black", font_size=19)
    return np.asarray(page)
