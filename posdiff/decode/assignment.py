"""One cell for each element."""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from posdiff.grid import Grid
from posdiff.sets import ElementSet, Floats, Ints, Ranked
from posdiff_kernels import _C


def cell_centres(grid: Grid) -> Ints:
    return np.indices(grid).reshape(2, -1).T


def squared_distances(cells: Floats, grid: Grid) -> Floats:
    return cdist(cells, cell_centres(grid), "sqeuclidean")


def greedy(cells: Floats, sets: Sequence[ElementSet]) -> list[Ints]:
    """The paper's rule, for packed (row, column) positions: the closest free pair goes first."""
    sizes = [len(one) for one in sets]
    slots = _C.assign_greedy(cells, sizes, [one.grid for one in sets])
    return np.split(slots, np.cumsum(sizes)[:-1])


def hungarian(scores: Floats) -> Ints:
    return linear_sum_assignment(scores, maximize=True)[1].astype(np.int64)


def with_pins(slots: Ints, given: ElementSet) -> Ints:
    """Swaps each pinned element into its slot."""
    slots = slots.copy()
    for element, (slot, _) in given.pins.items():
        slots[slots == slot] = slots[element]
        slots[element] = slot
    return slots


def best_assignments(scores: Floats, wanted: int) -> list[Ranked]:
    """The assignments with the highest totals, best first, by Murty's partition."""
    rows = np.arange(len(scores))
    found: list[Ranked] = []
    # Each entry is the best of a region, with the choices and bans that define the region.
    regions: list[tuple[float, list[int], int, list[tuple[int, int]]]] = []

    def explore(kept: list[int], banned: list[tuple[int, int]]) -> None:
        limited = scores.astype(np.float64)
        for row, col in banned:
            limited[row, col] = -np.inf
        free = np.setdiff1d(np.arange(scores.shape[1]), kept)
        try:
            slots = [*kept, *free[hungarian(limited[len(kept) :, free])].tolist()]
        except ValueError:  # the bans leave no assignment
            return
        heapq.heappush(regions, (-float(scores[rows, slots].sum()), slots, len(kept), banned))

    explore([], [])
    while regions and len(found) < wanted:
        cost, slots, fixed, banned = heapq.heappop(regions)
        found.append(Ranked(np.array(slots), -cost))
        if len(found) < wanted:
            for row in range(fixed, len(scores)):
                explore(slots[:row], [*banned, (row, slots[row])])
    return found
