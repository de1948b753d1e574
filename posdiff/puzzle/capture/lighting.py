"""Uneven light on a photographed board. Neighbours in the solution were lit apart, and should be as bright:

log border[a] - light(where a lay) = log border[b] - light(where b lay),  with light a polynomial
"""

import numpy as np

from posdiff.core.sets import Floats, Solution
from posdiff.io.rasters import Values
from posdiff.puzzle.capture.scrambled import Scrambled
from posdiff.puzzle.metrics import seams_of

_DEGREE = 2
_DARK = 8  # levels; added before the logarithm
_ROUNDS, _USUAL_MISFIT = 10, 0.03  # wrong seams lose their weight
_DAMPING = 0.01


def _terms(puzzle: Scrambled, rows: Floats, cols: Floats) -> Floats:
    """[pieces, ..., terms], at these shares of each piece's height and width."""
    assert puzzle.grid
    cells = (one.reshape(-1, *[1] * rows.ndim) for one in np.divmod(puzzle.cells, puzzle.grid.cols))
    y, x = (2 * (cell + share) / count - 1 for cell, share, count in zip(cells, (rows, cols), puzzle.grid, strict=True))
    return np.polynomial.legendre.legvander2d(y, x, [_DEGREE] * 2)[..., 1:]


def evenly_lit(puzzle: Scrambled, solution: Solution) -> list[Values]:
    pieces = np.stack(puzzle.rgb)
    borders = pieces[:, :, -1], pieces[:, -1], pieces[:, :, 0], pieces[:, 0]
    brightness = np.log(np.stack([border.mean((1, 2)) for border in borders], 1) + _DARK).ravel()
    terms = _terms(puzzle, np.array([0.5, 1, 0.5, 0]), np.array([1, 0.5, 0, 0.5])).reshape(len(brightness), -1)
    first, second = np.array([sorted(seam) for seam in seams_of(solution, solution.grids[0])]).T
    inputs, steps, light = (
        terms[first] - terms[second],
        brightness[first] - brightness[second],
        np.zeros(terms.shape[1]),
    )
    for _ in range(_ROUNDS):
        weighted = inputs.T / (1 + ((steps - inputs @ light) / _USUAL_MISFIT) ** 2)
        light = np.linalg.solve(weighted @ inputs + _DAMPING * np.eye(len(light)), weighted @ steps)
    shares = np.meshgrid(*(np.arange(0.5, side) / side for side in puzzle.tiles[0].shape[:2]), indexing="ij")
    has_colour = np.arange(puzzle.tiles[0].shape[2]) < len(puzzle.form.mode)
    gains = (np.exp(-(terms @ light))[..., None] for terms in _terms(puzzle, *shares))
    return [
        puzzle.form.clipped(tile * gain**has_colour, tile.dtype) for tile, gain in zip(puzzle.tiles, gains, strict=True)
    ]
