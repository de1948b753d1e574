"""Slot diffusion, trained for a moment, through the solver that users get."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import posdiff
from narrowing import narrowed
from posdiff.config.loading import load_run_config
from posdiff.config.model_file import StoredModel, write_model
from posdiff.core.sets import Example
from posdiff.io.sources import open_source
from posdiff.nn.batch import collate
from posdiff.puzzle.metrics import puzzle_scores
from posdiff.puzzle.pieces import assemble
from posdiff.slots import method as slot_method
from posdiff.slots.belief import empty, with_slots_fixed
from posdiff.slots.board import Board
from posdiff.slots.sampler import fix_surest
from support import fit, page, picture, puzzle, story, succeed


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """It has met only whole, upright puzzles of up to 5x5."""
    changes = ["task={grids: [4x4, 5x5, 3x5], piece: 16, erosion: 0}", "method={width: 64, layers: 1, steps: 8}"]
    config, rng = load_run_config(["puzzle/demo", *changes]), np.random.default_rng(0)
    records = list(open_source("bundled:train", "puzzle"))
    examples = [config.task.sample(records[index % len(records)], rng).shuffled(rng) for index in range(120)]
    torch.manual_seed(0)
    model = fit(config.build(), lambda: [examples[index] for index in rng.integers(120, size=4)], steps=100, lr=5e-3)
    write_model(path := tmp_path_factory.mktemp("slots") / "model.safetensors", StoredModel(config, model.state_dict()))
    return path


def solved(model_file, example, *overrides, **options):
    given = example.given
    return posdiff.load(model_file, overrides=overrides).solve(
        given.elements, given.grid, rotation=given.rotation, **options
    )


def direct(solution, example):
    return puzzle_scores(solution, example.answer, example.given.grid, example.given.rotation)["direct"].value


@pytest.mark.parametrize("decoder", ["hungarian", "refine"])
@pytest.mark.parametrize(
    ("grid", "piece", "damage"),
    [
        ("5x5", 16, {}),
        ("7x9", 24, {}),
        ("6x6", 24, {"missing": 0.1}),
        ("6x6", 24, {"rotation": True}),
        ("4x5", "16x24", {"rotation": True}),
        ("1x1", 16, {}),
    ],
)
def test_one_model_solves_other_grids_and_missing_and_turned_pieces(model_file, decoder, grid, piece, damage):
    example = puzzle(grid, piece, **damage)
    assert direct(solved(model_file, example, f"method.decoder={decoder}"), example) == 1


def test_iterating_removes_errors_and_the_confidence_follows(model_file):
    example = puzzle("10x10", 24)
    once, often = (solved(model_file, example, f"method.steps={steps}") for steps in (1, 12))
    assert direct(once, example) < 0.9 < direct(often, example)
    assert once.confidence.mean() < 0.8 < often.confidence.mean()


def test_a_board_that_is_one_column_off_is_put_right(model_file):
    model, (batch, truth) = posdiff.load(model_file).method, collate([puzzle("5x5", 16)])
    board = Board(batch, model.task)
    answer = board.answer(truth.slots)
    state = with_slots_fixed(empty(board), answer.roll(-1, 1), board.cells[..., 1] < 4, board)
    with torch.no_grad():
        denoise = slot_method.Denoising(model, board)
        for count in range(1, 9):
            _, state, held = fix_surest(denoise(state).log_belief, count / 8, board)
    assert torch.equal(held, answer)


def test_pins_are_the_starting_state_even_against_the_picture(model_file):
    example = puzzle("4x4", 16)
    wrong = int(example.answer.slots[0] + 5) % 16
    solution = solved(model_file, example, pins={0: wrong})
    assert solution.slots[0] == wrong
    assert solution.path[:, 0].tolist() == [list(divmod(wrong, 4))] * 9
    assert np.isnan(solution.path[0, 1:]).all()


def test_a_pin_with_a_turn_stands_the_whole_picture(model_file):
    example = puzzle("4x4", 24, rotation=True)
    slots, turns = example.answer.slots, example.answer.turns
    solution = solved(model_file, example, pins={0: (15 - int(slots[0]), int(turns[0] + 2) % 4)})
    assert (solution.slots.tolist(), solution.turns.tolist()) == ((15 - slots).tolist(), ((turns + 2) % 4).tolist())


def test_the_answer_depends_neither_on_the_listing_nor_on_the_batch(model_file):
    solver = posdiff.load(model_file, overrides=["method.precision=fp32"])
    example, other = puzzle("4x5", 12, erosion=2), puzzle("6x6", 16, missing=0.2)
    alone = solver.solve(example.given.elements, "4x5")
    together = solver.solve_many([example.given.elements[::-1], other.given.elements], ["4x5", "6x6"])[0]
    assert together.slots[::-1].tolist() == alone.slots.tolist()
    np.testing.assert_allclose(together.confidence[::-1], alone.confidence, atol=1e-3)


def test_pieces_of_4_px_are_solved_and_smaller_ones_refused(model_file):
    example = puzzle("3x3", 4)
    assert sorted(solved(model_file, example).slots) == list(range(9))
    with pytest.raises(posdiff.InputError, match="the least is 4 px"):
        posdiff.load(model_file).solve(example.given.elements[:, :3, :3], "3x3")


def test_the_frame_is_found_when_no_grid_is_given(model_file):
    example = puzzle("4x6", 24)
    solution = posdiff.load(model_file).solve(example.given.elements)
    assert (solution.grids, direct(solution, example)) == ([(4, 6)], 1)


def test_a_puzzle_too_large_for_a_belief_is_searched_or_refused(model_file, monkeypatch):
    monkeypatch.setattr(slot_method, "LARGE_PUZZLE", 30)
    example = puzzle("6x6", 24)
    assert direct(solved(model_file, example, "method.decoder=refine"), example) == 1
    with pytest.raises(posdiff.InputError, match=r"method\.decoder=refine"):
        solved(model_file, example)


def test_the_animation_shows_the_board_filling(model_file, tmp_path):
    pieces = puzzle("4x4", 16).given
    assemble(pieces.elements, np.arange(16), pieces.grid).save(tmp_path / "in.png")
    outputs = ["--out", tmp_path / "out.png", "--animation", tmp_path / "steps.png", "--positions", tmp_path / "at.png"]
    succeed("solve", tmp_path / "in.png", "--grid=4x4", "--model", model_file, *outputs)
    frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(tmp_path / "steps.png"))]
    bare = [round(16 * (frame == (28, 32, 40)).all(2).mean()) for frame in frames]
    assert list(dict.fromkeys(bare[1:])) == list(range(16, -1, -2))
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), picture("4x4", 16))


@pytest.mark.parametrize("name", ["puzzle/gaps_cpu", "puzzle/cifar_cpu", "sentences/best", "story/best"])
def test_every_weight_gets_a_gradient_in_bf16(corpus, name):
    config, rng = load_run_config(narrowed(name, corpus)), np.random.default_rng(0)
    model, records = config.build(), list(open_source(config.data.train, config.task.kind))
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(*collate([config.task.sample(record, rng).shuffled(rng) for record in records[:3]]))
    loss.backward()
    assert [key for key, one in model.named_parameters() if one.grad is None or not one.grad.isfinite().all()] == []


@pytest.fixture(scope="module")
def text_solver(corpus):
    torch.manual_seed(0)
    config, rng = load_run_config(narrowed("sentences/best_cpu", corpus)), random.Random(1)
    (model := config.build()).load_pretrained()
    draw = lambda: [Example.in_order(story(rng, size)).shuffled(np.random.default_rng(size)) for size in (3, 4, 5, 5)]  # noqa: E731
    return posdiff.Solver(config.task, fit(model, draw, steps=80, lr=5e-3))


def test_sentences_are_ordered_with_alternatives_that_hold_the_pins(text_solver):
    text = story(random.Random(5))[::-1]
    solution = text_solver.solve(text, orders=4)
    assert solution.slots.tolist() == solution.alternatives[0].slots.tolist() == [4, 3, 2, 1, 0]
    assert solution.confidence.min() > 0.9
    pinned = text_solver.solve(text[:3], pins={0: 0}, orders=6)
    assert sorted(one.slots.tolist() for one in pinned.alternatives) == [[0, 1, 2], [0, 2, 1]]


def test_a_draft_is_read_in_its_order_and_in_windows_that_fit(text_solver):
    encoder, text = text_solver.method.encoder, story(random.Random(2), 3)

    def read(elements, ranks):
        with torch.no_grad():
            return encoder.read_draft(text_solver.method.pack([Example.in_order(elements).given]), [np.array(ranks)])

    torch.testing.assert_close(read(text[::-1], [2, 1, 0]).flip(0), read(text, [0, 1, 2]))
    assert not torch.allclose(read(text, [1, 0, 2]), read(text, [0, 1, 2]), atol=1e-2)
    windows, lengths = encoder.language_model.states_in_order([text * 100, text])
    assert (len(windows), sum(map(len, windows)), len(lengths)) == (3, sum(lengths), 303)


def test_stories_are_ordered(corpus):
    config = load_run_config(narrowed("story/best", corpus))
    elements = [(page(index), caption) for index, caption in enumerate(story(random.Random(0)))]
    solution = posdiff.Solver(config.task, config.build().eval()).solve(elements, pins={3: 0})
    assert (sorted(solution.slots), solution.slots[3]) == (list(range(5)), 0)


def test_an_encoder_without_seams_neither_searches_nor_turns(corpus):
    timm = f"encoder={{kind: timm, model: '{corpus.image_model}', size: 8, strides: [4]}}"
    with pytest.raises(posdiff.InputError, match="searches on seams"):
        load_run_config(["puzzle/best_cpu", timm, "method.decoder=refine"]).build()
    model, given = load_run_config(["puzzle/best_cpu", timm]).build().eval(), puzzle("2x3", 8, missing=0.2).given
    assert len(set(model.solve(model.pack([given]))[0].slots)) == 5
    with pytest.raises(posdiff.InputError, match="can turn pieces"):
        model.solve(model.pack([replace(given, rotation=True)]))
