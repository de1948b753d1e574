"""Greedy assignment against SciPy's optimal one, which needs an N x N cost matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.timing import Row, Track
from posdiff_kernels import _C

NOISE = 0.3  # cells


def assignment_rows(track: Track) -> Iterator[Row]:
    for name, puzzles, grid in (("", 256, (12, 12)), ("_900", 1, (30, 30)), ("_9000", 1, (90, 100))):
        yield from _race(track, f"assignment{name}", puzzles, grid)


def _race(track: Track, name: str, puzzles: int, grid: tuple[int, int]) -> Iterator[Row]:
    rng, cells = np.random.default_rng(0), np.indices(grid, float).reshape(2, -1).T.copy()
    exact = np.stack([rng.permutation(cells) for _ in range(puzzles)])
    noise = rng.normal(0, NOISE, exact.shape)
    sizes, grids = np.full(puzzles, len(cells)), np.tile(grid, (puzzles, 1))

    def ours(positions: Any) -> Any:
        return _C.assign_greedy(positions.reshape(-1, 2), sizes, grids)

    def scipy(positions: Any) -> Any:
        return np.concatenate([linear_sum_assignment(cdist(own, cells, "sqeuclidean"))[1] for own in positions])

    # The two rules differ under heavy noise, but must agree when each piece is nearest to its own cell.
    light, noisy = exact + noise.clip(-0.3, 0.3), exact + noise
    if not np.array_equal(ours(light), scipy(light)):
        raise AssertionError(f"{name}: the slots differ")
    yield from track.race(name, lambda: ours(noisy), {"scipy": lambda: scipy(noisy)}, tensors=False)
