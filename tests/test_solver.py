import random

import numpy as np
import pytest

import posdiff
from support import puzzle, story


def assert_same(together, alone):
    for found, wanted in zip(together, alone, strict=True):
        assert (found.slots.tolist(), found.turns.tolist()) == (wanted.slots.tolist(), wanted.turns.tolist())
        assert found.grids == wanted.grids
        np.testing.assert_allclose(found.confidence, wanted.confidence, atol=1e-3)


@pytest.mark.parametrize("model", ["puzzle", "gallagher", "random"])
def test_many_puzzles_come_out_as_each_does_alone(model):
    solver, grids = posdiff.load(model), ["4x5", "3x3", None, "4x5"]
    sets = [puzzle(grid or "3x4", 16, seed, erosion=1).given.elements for seed, grid in enumerate(grids)]
    assert_same(solver.solve_many(sets, grids), map(solver.solve, sets, grids))
    assert_same(
        solver.solve_many(sets[::3], (4, 5), rotation=True), [solver.solve(x, "4x5", rotation=True) for x in sets[::3]]
    )


@pytest.mark.parametrize("name", ["sentences/cpu", "sort_story/pairwise"])
def test_many_texts_are_one_batch_and_come_out_as_each_does_alone(corpus, name, monkeypatch):
    solver, rng = posdiff.load(corpus.model(name)), random.Random(0)
    sets = [story(rng, size)[::-1] for size in (5, 2, 1, 4)] + [["the cat", "the dog", "the hen"]]
    pins = [{0: 0}, None, None, {1: -1}, None]
    alone, batches, pack = (
        [solver.solve(one, pins=pin) for one, pin in zip(sets, pins, strict=True)],
        [],
        solver.method.pack,
    )
    monkeypatch.setattr(solver.method, "pack", lambda sets: batches.append(len(sets)) or pack(sets))
    assert_same(solver.solve_many(sets, pins=pins), alone)
    assert batches == [5]


def test_no_sets_give_no_solutions_and_a_bad_one_is_named():
    solver, pieces = posdiff.load("gallagher"), puzzle("2x2").given.elements
    assert solver.solve_many([]) == []
    with pytest.raises(posdiff.InputError, match="set 1: "):
        solver.solve_many([pieces, pieces], ["2x2", "1x2"])
    with pytest.raises(posdiff.InputError, match="one entry for each of the 2 sets"):
        solver.solve_many([pieces, pieces], ["2x2"])


def test_a_seed_gives_other_samples(corpus):
    def path(*overrides):
        return posdiff.load(corpus.model("sentences/cpu"), overrides=overrides).solve(story(random.Random(0))).path

    np.testing.assert_array_equal(path(), path("seed=0"))
    assert not np.allclose(path(), path("seed=1"))
