"""The shipped weights and the classical solvers, on photographs that neither has seen."""

import json
from functools import cache

import numpy as np
import pytest

import posdiff
from posdiff.puzzle.seams import springs
from support import puzzle, succeed

SOLVERS = ["puzzle", "paikin-tal", "gallagher", "pomeranz"]


@cache
def load(name, *overrides):
    return posdiff.load(name, overrides=overrides)


def direct(solver, example, **options):
    given = example.given
    return solver.task.score(solver.solve(given.elements, given.grid, rotation=given.rotation, **options), example)[
        "direct"
    ].value


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("form", [{}, {"piece": "24x40"}, {"rotation": True}, {"missing": 0.1}])
def test_solves_an_oblong_puzzle(name, form):
    assert direct(load(name), puzzle("7x10", **form)) >= 0.95


@pytest.mark.parametrize("change", ["method.decoder=greedy", "method.decoder=hungarian", "method.start=gaussian"])
def test_every_decoder_and_start_solves(change):
    assert direct(load("puzzle", "method.decoder=greedy", change), puzzle("12x12")) >= 0.98


@pytest.mark.parametrize("form", [{"piece": 8}, {"piece": 9}, {"piece": 100}, {"erosion": 2}])
def test_small_large_and_eroded_pieces(form):
    assert direct(load("puzzle"), puzzle("6x8", **form)) >= 0.9


def test_a_puzzle_too_large_for_the_direct_solve(monkeypatch):
    monkeypatch.setattr(springs, "DIRECT_LIMIT", 600)
    assert direct(load("puzzle"), puzzle("25x30", 14)) >= 0.95


def test_turns_stand_each_piece_as_its_slot_needs():
    example = puzzle("6x6", rotation=True)
    solver = load("puzzle")
    solution = solver.solve(example.given.elements, grid=(6, 6), rotation=True)
    pieces = [np.rot90(example.given.elements[index], solution.turns[index]) for index in solution.slots.argsort()]
    solved = np.vstack([np.hstack(pieces[row : row + 6]) for row in range(0, 36, 6)])
    assert any(np.array_equal(np.rot90(solved, turns), solver.task.show(*example)) for turns in range(4))


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("rotation", [False, True])
@pytest.mark.parametrize(("count", "grid"), [(36, (6, 6)), (1, (1, 1)), (2, (5, 3)), (7, (7, 1))])
def test_blank_pieces_get_a_valid_placement_with_low_confidence(name, rotation, count, grid):
    solution = load(name).solve(np.full((count, 16, 16, 3), 200, np.uint8), grid, rotation=rotation)
    assert len(set(solution.slots) & set(range(grid[0] * grid[1]))) == count
    assert count < 7 or solution.confidence.mean() < 0.3


@pytest.mark.parametrize("name", ["puzzle", "gallagher"])
def test_without_a_grid_the_best_of_the_likely_ones_is_found(name):
    given, answer = puzzle("4x6")
    solution = load(name).solve(given.elements)
    assert (solution.grids, solution.slots.tolist()) == ([(4, 6)], answer.slots.tolist())


def test_confidence_is_high_on_a_photograph():
    assert load("puzzle").solve(puzzle("6x6").given.elements, (6, 6)).confidence.mean() > 0.9


def test_a_pin_holds_even_when_wrong_and_fixes_the_turn_of_the_whole():
    given, answer = puzzle("5x5", rotation=True)
    pins = {3: (answer.slots[3], answer.turns[3])}
    solution = load("puzzle").solve(given.elements, (5, 5), rotation=True, pins=pins)
    assert (solution.slots.tolist(), solution.turns.tolist()) == (answer.slots.tolist(), answer.turns.tolist())
    for decoder in ("refine", "greedy"):
        solution = load("puzzle", f"method.decoder={decoder}").solve(
            puzzle("5x5").given.elements, (5, 5), pins={0: 7, 1: 8}
        )
        assert solution.slots[:2].tolist() == [7, 8]
        assert sorted(solution.slots) == list(range(25))


TILE = np.zeros((16, 16, 3), np.uint8)


@pytest.mark.parametrize(
    ("pieces", "options", "message"),
    [
        ([TILE] * 5, {"grid": (2, 2)}, "5 pieces do not fit"),
        ([TILE, TILE[:8]], {"grid": (2, 2)}, "one size"),
        ([TILE[:7]], {"grid": (2, 2)}, "too small"),
        ([TILE / 255], {"grid": (2, 2)}, "uint8"),
        (["a sentence"], {}, "solves puzzles"),
        ([TILE] * 7, {}, "no grid of a likely shape"),
        ([TILE] * 6, {"pins": {0: 0}}, "pins need grid"),
        ([TILE], {"grid": (0, 2)}, "positive"),
        ([TILE], {"grid": (200, 200)}, "limit"),
        ([TILE[:8]], {"grid": (2, 2), "rotation": True}, "square"),
        ([TILE] * 2, {"grid": (2, 2), "pins": {0: 1, 1: 1}}, "one slot"),
        ([TILE], {"grid": (2, 2), "pins": {0: 4}}, "cannot pin"),
    ],
)
def test_bad_input_names_its_cause(pieces, options, message):
    with pytest.raises(posdiff.InputError, match=message):
        load("puzzle").solve(pieces, **options)


def test_the_shipped_weights_can_be_evaluated_on_damaged_puzzles(corpus):
    damage = ["task.grids=3x4", "task.piece=20", "task.rotation=true", "task.erosion=1", "task.missing=0.1"]
    assert json.loads(succeed("evaluate", "puzzle", corpus.puzzles, *damage, "--json").out)["3x4"]["sets"] == 11
