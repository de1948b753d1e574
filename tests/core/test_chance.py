import json

import numpy as np
import pytest
from PIL import Image

import posdiff
from support import page, picture, puzzle, succeed


def test_one_solver_takes_every_kind_of_set():
    solver, text = posdiff.load("random"), [f"Sentence {index}." for index in range(6)]
    for elements in (text, [(page(index), text[index]) for index in range(6)]):
        assert sorted(solver.solve(elements).slots) == list(range(6))
    solution = solver.solve(puzzle("3x4", missing=0.2).given.elements, "3x4", rotation=True, pins={2: (11, 3)})
    assert (len(set(solution.slots)), solution.slots[2], solution.turns[2]) == (10, 11, 3)
    with pytest.raises(posdiff.InputError, match="nothing to order"):
        solver.solve([])


def test_texts_in_true_order_are_solved_at_chance():
    solver = posdiff.load("random")
    slots = np.array([solver.solve([f"Text {n}, part {at}." for at in range(4)]).slots for n in range(800)])
    assert np.abs((slots[..., None] == np.arange(4)).mean(0) - 0.25).max() < 0.06


def test_the_commands_take_the_task_from_their_input(corpus, tmp_path):
    for shards, metric, overrides in (
        (corpus.puzzles, "direct", ["task.grids=5x5"]), (corpus.sentences, "tau", []), (corpus.stories, "spearman", [])
    ):  # fmt: skip
        (case,) = json.loads(succeed("evaluate", "random", shards, *overrides, "--json").out).values()
        assert case["metrics"][metric]["low"] < (0.04 if metric == "direct" else 0) < case["metrics"][metric]["high"]
    Image.fromarray(picture("2x2")).save(tmp_path / "a.png")
    succeed("solve", tmp_path / "a.png", "--grid", 2, "--model", "random", "--out", tmp_path / "b.png")
    (tmp_path / "a.txt").write_text("One.\nTwo.\n")
    assert succeed("order", tmp_path / "a.txt", "--model", "random").out.count("50%") == 2
