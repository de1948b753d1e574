"""Borders of one colour, as on a printed page. They all fit each other, so they need longer lists of mates."""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.sets import ElementSet

_MOST_LENGTHS = 4


def blank_sides(given: ElementSet) -> NDArray[np.bool_]:
    """[pieces, 4]"""
    pieces = np.asarray(given.elements)
    borders = (pieces[:, :, -1], pieces[:, -1], pieces[:, :, 0], pieces[:, 0])
    return np.stack([(border == border[:, :1]).all((1, 2)) for border in borders], 1)


def mates_to_keep(given: ElementSet, usual: int) -> int:
    """A multiple of `usual`, of which the blank sides that face one way fill less than half."""
    if len(given) > LARGE_PUZZLE:
        return usual
    return usual * min(1 + 2 * int(blank_sides(given).sum(0).max()) // usual, _MOST_LENGTHS)
