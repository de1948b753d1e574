"""Greedy assignment against the same rule in NumPy, and against SciPy's optimal one, which is a harder problem."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.timing import Row, Timer

NOISE = 0.3  # cells


def assignment_rows(timer: Timer) -> Iterator[Row]:
    if not (find_spec("posdiff_kernels._C") and find_spec("scipy")):
        yield {"name": "assignment", "left_out": "it needs SciPy and `python setup.py build_ext --inplace`"}
        return
    races = (("", 256, (12, 12)), ("_900", 1, (30, 30)), ("_9000", 1, (90, 100)))
    for name, puzzles, grid in races[: timer.size(1, 3, 3)]:
        yield from _race(timer, f"assignment{name}", puzzles, grid)


def _numpy_greedy(distances: Any) -> Any:
    """A piece and a cell that are each other's nearest would be joined by the greedy rule, so all such go at once."""
    slots, pieces, cells = np.empty(len(distances), np.int64), np.arange(len(distances)), np.arange(len(distances))
    while len(pieces):
        nearest = distances.argmin(1)
        mutual = distances[np.arange(len(pieces)), nearest] == distances.min(0)[nearest]
        slots[pieces[mutual]] = cells[nearest[mutual]]
        free = np.ones(len(cells), bool)
        free[nearest[mutual]] = False
        distances, pieces, cells = distances[np.ix_(~mutual, free)], pieces[~mutual], cells[free]
    return slots


def _race(timer: Timer, name: str, puzzles: int, grid: tuple[int, int]) -> Iterator[Row]:
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    from posdiff_kernels import _C

    rng, cells = np.random.default_rng(0), np.indices(grid, float).reshape(2, -1).T.copy()
    positions = np.stack([rng.permutation(cells) for _ in range(puzzles)])
    positions += rng.normal(0, NOISE, positions.shape)
    sizes, grids = np.full(puzzles, len(cells)), np.tile(grid, (puzzles, 1))

    def by_matrix(assign: Any) -> Any:
        return lambda: np.concatenate([assign(cdist(predicted, cells, "sqeuclidean")) for predicted in positions])

    peers = {"numpy_greedy": by_matrix(_numpy_greedy), "scipy": by_matrix(lambda cost: linear_sum_assignment(cost)[1])}
    yield from timer.race(
        name,
        lambda: _C.assign_greedy(positions.reshape(-1, 2), sizes, grids),
        peers,
        peers["numpy_greedy"],
        memory=False,
    )
