"""The shipped weights and the classical solvers, on photographs that neither has seen."""

import json
from functools import cache
from random import Random

import numpy as np
import pytest
import torch

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.core.grid import Grid
from posdiff.core.sets import Example, Solution
from posdiff.io import drawn
from posdiff.puzzle.decoder import search
from posdiff.puzzle.metrics import pieces_in_place, puzzle_scores
from posdiff.puzzle.pieces import Damage, cut, make_puzzle, turn_whole
from posdiff.puzzle.seams import head, springs
from posdiff.training.preparation import initial_model
from support import picture, puzzle, succeed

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
    assert direct(load("puzzle-0.2", "method.decoder=greedy", change), puzzle("12x12")) >= 0.98


@pytest.mark.parametrize("form", [{"piece": 8}, {"piece": 9}, {"piece": 100}, {"erosion": 2}])
def test_small_large_and_eroded_pieces(form):
    assert direct(load("puzzle"), puzzle("6x8", **form)) >= 0.9


def test_a_puzzle_too_large_for_the_direct_solve(monkeypatch):
    monkeypatch.setattr(springs, "DIRECT_LIMIT", 600)
    assert direct(load("puzzle"), puzzle("25x30", 14)) >= 0.95


@pytest.mark.parametrize("form", [{}, {"rotation": True, "missing": 0.05}])
def test_the_ways_of_a_large_puzzle(monkeypatch, form):
    monkeypatch.setattr(springs, "DIRECT_LIMIT", 100)
    for module in (head, search):
        monkeypatch.setattr(module, "LARGE_PUZZLE", 100)
    assert direct(load("puzzle"), puzzle("15x20", 16, **form)) >= 0.95


@pytest.mark.parametrize("form", [{}, {"rotation": True}, {"missing": 0.1}, {"piece": "24x40", "rotation": True}])
def test_islands_solve_and_are_sure_of_it(form):
    solver, (given, answer) = load("puzzle"), puzzle("6x8", **form)
    solution = solver.solve(given.elements, given.grid, rotation=given.rotation)
    assert puzzle_scores(solution, answer, given.grid, given.rotation)["direct"].value == 1
    assert solution.confidence.mean() > 0.8


@pytest.mark.parametrize(("grid", "is_sure"), [("3x3", False), ("12x12", True)])
def test_a_small_board_needs_a_longer_lead_over_its_rolls_to_be_sure(grid, is_sure, monkeypatch):
    monkeypatch.setattr("posdiff.puzzle.decoder.confidence.lead_over_rolls", lambda *_: 3.5)
    given = puzzle(grid, 48).given
    assert (load("puzzle").solve(given.elements, given.grid).confidence.mean() > 0.9) == is_sure


def test_a_picture_that_fits_as_well_when_rolled_gets_a_low_confidence():
    pixels = picture("5x4")
    ring = np.hstack([pixels, pixels[:, ::-1]])
    solver = load("puzzle")
    assert solver.solve(cut(ring, Grid(5, 8)), (5, 8)).confidence.mean() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_printed_page_in_strips_comes_out_whole(seed):
    page = np.asarray(drawn.page(Random(seed), (800, 900), drawn.TEST_FONTS))
    strips = cut(page, Grid(1, 20))[np.random.default_rng(0).permutation(20)]
    assert np.array_equal(np.hstack(strips[load("puzzle").solve(strips, (1, 20)).slots.argsort()]), page)


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("puzzle/general", "puzzle"),
        ("puzzle/seam_head", "puzzle-0.2"),
        ("puzzle/shipped", "puzzle-0.1"),
        ("puzzle/shreds", "shreds"),
    ],
)
def test_each_shipped_model_has_the_network_of_its_recipe(config, name):
    started = initial_model(load_run_config([config, f"init={name}"]), resuming=False)
    torch.testing.assert_close(started.state_dict(), load(name).method.state_dict(), check_device=False)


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


@pytest.mark.parametrize("rotation", [False, True])
def test_a_pin_that_contradicts_the_pieces_is_named_and_lowers_the_confidence(caplog, rotation):
    given, answer = puzzle("5x5", rotation=rotation)
    piece = int(np.flatnonzero(answer.slots == 6)[0])
    assert load("puzzle").solve(given.elements, (5, 5), rotation=rotation, pins={piece: 6}).confidence.mean() > 0.9
    assert not caplog.messages
    forced = load("puzzle").solve(given.elements, (5, 5), rotation=rotation, pins={piece: 7})
    misplaced = ~pieces_in_place(forced, Example(given, answer))
    assert misplaced[piece]
    assert forced.confidence[misplaced].max() < 0.1
    assert "the pin at row 1, column 2 contradicts the pieces" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_a_pin_without_a_turn_leaves_the_turn_free(seed):
    given, answer = puzzle("4x4", seed=seed, rotation=True)
    corners = {int(answer.slots.argmin()): 0, int(answer.slots.argmax()): 15}
    solution = load("puzzle").solve(given.elements, (4, 4), rotation=True, pins=corners)
    assert (solution.slots.tolist(), solution.turns.tolist()) == (answer.slots.tolist(), answer.turns.tolist())


@pytest.mark.parametrize("quarters", [0, 1])
def test_turned_pieces_get_a_turn_that_fits_an_oblong_frame(quarters):
    pixels, rng = np.rot90(picture("5x9"), quarters), np.random.default_rng(0)
    grid = Grid(*(side // 32 for side in pixels.shape[:2]))
    example = make_puzzle(cut(pixels, grid), grid, Damage(rotation=True), rng).shuffled(rng)
    assert direct(load("puzzle", "method.decoder=greedy"), example) >= 0.95


@pytest.mark.parametrize("grid", ["6x6", "4x7"])
def test_oblong_pieces_may_be_upside_down(grid):
    example = puzzle(grid, "24x40", rotation=True)
    assert set(example.answer.turns) == {0, 2}
    assert direct(load("puzzle"), example) >= 0.95
    with pytest.raises(posdiff.InputError, match="only square"):
        direct(load("gallagher"), example)


@pytest.mark.parametrize(("grid", "damage"), [("8x9", {"missing": 0.05}), ("3x14", {}), ("7x7", {"missing": 0.04})])
def test_a_frame_is_found_with_pieces_missing_or_of_an_unlikely_shape(grid, damage):
    given, answer = puzzle(grid, **damage)
    solution = load("puzzle").solve(given.elements)
    assert (solution.grids, solution.slots.tolist()) == ([given.grid], answer.slots.tolist())


@pytest.mark.parametrize("rotation", [False, True])
def test_three_pictures_in_one_heap_are_told_apart(rotation):
    names = {"chelsea.png": "9x12", "coffee.png": "10x10", "motorcycle_left.png": "8x11"}
    examples = [puzzle(grid, name=name, rotation=rotation) for name, grid in names.items()]
    heap = np.concatenate([example.given.elements for example in examples])
    found = load("puzzle").solve(heap, rotation=rotation, pictures="auto")
    assert found.picture.tolist() == [0] * 108 + [1] * 100 + [2] * 88
    for number, (given, answer) in enumerate(examples):
        own, grid = found.reordered(np.flatnonzero(found.picture == number)), found.grids[number]
        if rotation and grid != given.grid:
            own = Solution(*turn_whole(own.slots, own.turns, grid, 1), own.confidence)
        assert puzzle_scores(own, answer, given.grid, rotation)["neighbour"].value >= 0.95


TILE = np.zeros((16, 16, 3), np.uint8)


@pytest.mark.parametrize(
    ("pieces", "options", "message"),
    [
        ([TILE] * 5, {"grid": (2, 2)}, "5 pieces do not fit"),
        ([TILE, TILE[:8]], {"grid": (2, 2)}, "one size"),
        ([TILE[:3]], {"grid": (2, 2)}, "too small"),
        ([TILE / 255], {"grid": (2, 2)}, "uint8"),
        (["a sentence"], {}, "solves puzzles"),
        ([TILE] * 7, {}, "no grid of a likely shape"),
        ([TILE] * 6, {"pins": {0: 0}}, "pins need grid"),
        ([TILE], {"grid": (0, 2)}, "positive"),
        ([TILE], {"grid": (200, 200)}, "limit"),
        ([TILE[:8]], {"grid": (2, 2), "rotation": True, "pins": {0: (0, 1)}}, "square"),
        ([TILE] * 4, {"grid": (2, 2), "pictures": 2}, "give no grid"),
        ([TILE] * 4, {"pictures": 0}, "or a count"),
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


def test_a_run_may_start_from_some_parts_alone():
    config = load_run_config(["puzzle/general", "init=puzzle", "init_only=[encoder.stem, network]"])
    started, shipped = initial_model(config, resuming=False).state_dict(), load("puzzle").method
    is_taken = {name: torch.equal(started[name], weight.cpu()) for name, weight in shipped.named_parameters()}
    assert is_taken == {name: name.startswith(("encoder.stem.", "network.")) for name in is_taken}
