import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posdiff.core.assignment import best_assignments, squared_distances
from posdiff.core.grid import Grid
from posdiff_kernels import _C


def oracle(positions, grid):
    distances, slots = squared_distances(positions, grid), np.full(len(positions), -1)
    for pair in np.argsort(distances, axis=None, kind="stable"):
        piece, cell = divmod(pair, grid.cells)
        if slots[piece] < 0 and cell not in slots:
            slots[piece] = cell
    return slots


@st.composite
def sets(draw):
    grid = Grid(draw(st.integers(1, 16)), draw(st.integers(1, 16)))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([grid.cells, int(rng.integers(1, grid.cells + 1))]))
    cells = np.indices(grid).reshape(2, -1).T[rng.permutation(grid.cells)[:count]]
    positions = cells * draw(st.sampled_from([0, 0.5, 1])) + rng.normal(size=(count, 2)) * draw(
        st.sampled_from([0, 0.3, 2, 50])
    )
    step = draw(st.sampled_from([0.5, 2**-10]))  # halves make many ties
    return (positions / step).round() * step, grid


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.lists(sets(), min_size=1, max_size=3))
def test_greedy_equals_the_brute_force_oracle(batch):
    positions, grids = zip(*batch, strict=True)
    slots = _C.assign_greedy(np.concatenate(positions), [len(own) for own in positions], grids)
    assert slots.tolist() == np.concatenate([oracle(*one) for one in batch]).tolist()


@pytest.mark.parametrize(
    ("positions", "sizes", "grids", "message"),
    [
        ([[0, np.nan]], [1], [[1, 1]], "NaN"),
        ([[0, np.inf]], [1], [[1, 1]], "NaN or infinity"),
        ([[0, 0, 0]], [1], [[1, 1]], "shape"),
        ([[0, 0]], [1], [1, 1], "shape"),
        ([[0, 0]], [2], [[2, 2]], "add up"),
        ([[0, 0]] * 2, [2], [[1, 1]], "more pieces than cells"),
        ([[0, 0]], [1], [[2**40, 2**40]], "cells"),
        ([[0, 0]], [2, -1], [[2, 2]] * 2, "negative"),
    ],
)
def test_bad_arguments_raise(positions, sizes, grids, message):
    with pytest.raises(ValueError, match=message):
        _C.assign_greedy(positions, sizes, grids)


def test_other_threads_run_meanwhile_and_coinciding_positions_fill_the_grid():
    import sys

    results, interval, ran_meanwhile = [], sys.getswitchinterval(), False
    arguments = (np.zeros((9000, 2)), np.array([9000]), np.array([[90, 100]]))
    worker = threading.Thread(target=lambda: results.append(_C.assign_greedy(*arguments)))
    sys.setswitchinterval(60)  # so that this thread gets a turn only if the worker gives up the GIL
    try:
        worker.start()
        ran_meanwhile = not results
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert ran_meanwhile
    assert sorted(results[0]) == list(range(9000))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_best_assignments_are_the_top_of_all(size):
    scores = np.random.default_rng(size).random((size, size))
    totals = sorted((scores[range(size), slots].sum() for slots in itertools.permutations(range(size))), reverse=True)
    found = best_assignments(scores, 7)
    assert [one.score for one in found] == pytest.approx(totals[:7])
    assert [scores[range(size), one.slots].sum() for one in found] == pytest.approx(totals[:7])
