"""One cell for each element."""

import heapq
from collections.abc import Sequence

import numpy as np

from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet, Floats, Ints, Ranked
from posdiff_kernels import _C


def squared_distances(cells: Floats, grid: Grid) -> Floats:
    down, across = (np.square(cells[:, axis, None] - np.arange(count)) for axis, count in enumerate(grid))
    return (down[:, :, None] + across[:, None]).reshape(len(cells), -1)


def greedy(cells: Floats, sets: Sequence[ElementSet]) -> list[Ints]:
    """The paper's rule, for packed (row, column) positions: the closest free pair goes first."""
    sizes = [len(one) for one in sets]
    slots = _C.assign_greedy(cells, sizes, [one.grid for one in sets])
    return np.split(slots, np.cumsum(sizes)[:-1])


def hungarian(scores: Floats) -> Ints:
    if scores.size and len(set(best := scores.argmax(1))) == len(scores) and np.isfinite(scores.max(1)).all():
        return best  # no two rows want one column
    from scipy.optimize import linear_sum_assignment  # slow to import, and most solves never get here

    return linear_sum_assignment(scores, maximize=True)[1].astype(np.int64)


def with_pins(slots: Ints, given: ElementSet) -> Ints:
    """In a full row the others keep their order, and close up. Otherwise each pinned element is swapped in."""
    slots = slots.copy()
    if given.pins and given.grid == (1, len(given)):
        pinned, taken = list(given.pins), [slot for slot, _ in given.pins.values()]
        others = [element for element in slots.argsort() if element not in given.pins]
        slots[pinned], slots[others] = taken, np.setdiff1d(np.arange(len(given)), taken)
        return slots
    for element, (slot, _) in given.pins.items():
        slots[slots == slot] = slots[element]
        slots[element] = slot
    return slots


def pinned_orders(ranked: Sequence[Ranked], given: ElementSet) -> list[Ranked]:
    """Of those that the pins make equal, the first is kept."""
    distinct: dict[bytes, Ranked] = {}
    for slots, score in ranked:
        held = with_pins(slots, given)
        distinct.setdefault(held.tobytes(), Ranked(held, score))
    return list(distinct.values())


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


def led_by(slots: Ints, scores: Floats, wanted: int) -> list[Ranked]:
    """The best assignments, but that `slots` comes first even where it ties."""
    others = [one for one in best_assignments(scores, wanted) if (one.slots != slots).any()] if wanted > 1 else []
    return [Ranked(slots, float(scores[np.arange(len(slots)), slots].sum())), *others][:wanted]


def vote_shares(votes: Sequence[Ints], cells: int) -> Floats:
    """[elements, cells]: the share of the votes that put each element in each slot."""
    shares = np.zeros((len(votes[0]), cells))
    for slots in votes:
        shares[np.arange(len(slots)), slots] += 1 / len(votes)
    return shares
