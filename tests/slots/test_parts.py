"""The board, beliefs, the noise and the sampler, with no trained weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from posdiff.config.loading import load_run_config
from posdiff.core.lattice import Lattice
from posdiff.core.sets import Example
from posdiff.nn.batch import collate
from posdiff.nn.ops.slot_head import FORBIDDEN, slot_head
from posdiff.puzzle.task import PuzzleTask
from posdiff.sequence.sentences import SentencesTask
from posdiff.slots import noise
from posdiff.slots.belief import empty
from posdiff.slots.board import Board
from posdiff.slots.network import SlotNetwork
from posdiff.slots.pairs import Odds
from posdiff.slots.sampler import FREE, fix_surest, reverse_process
from posdiff.slots.sizes import Size
from posdiff.training.optimiser import width_factor
from support import puzzle


def board_of(*examples):
    batch, truth = collate(examples)
    board = Board(batch, PuzzleTask() if isinstance(batch.sets[0].elements, np.ndarray) else SentencesTask())
    return board, board.answer(truth.slots)


def head_of(logits, board, answer=None):
    nothing, looks = logits.new_zeros(*logits.shape[:2], 1), None if answer is None else board.looks_of(answer)
    return slot_head(nothing, nothing, logits, board.indices.matching, "torch", looks)


def sinkhorn(logits, board):
    return (logits + head_of(logits, board).v[:, None]).where(board.allowed, FORBIDDEN).log_softmax(2)


def certain(answer):
    return 20.0 * torch.nn.functional.one_hot(answer)


def test_neighbours_run_right_down_left_and_up():
    assert Lattice.regular((2, 3)).neighbours[[1, 3]].tolist() == [[2, 4, 0, -1], [4, -1, -1, 0]]
    assert Lattice.regular((3,)).neighbours.tolist() == [[1, -1], [2, 0], [-1, 1]]


def test_holes_take_the_slots_that_no_piece_does():
    example = puzzle("3x4", 8, missing=0.25)
    board, answer = board_of(example, puzzle("4x4", 8))
    assert answer[0, example.answer.slots].tolist() == list(range(9))
    assert sorted(answer[0].tolist()) == list(range(16))
    assert board.is_hole[0, answer[0, :12]].sum() == 3
    assert board.tokens.sizes == (24, 32)


@pytest.mark.parametrize("spread", [1, 1000])
def test_a_belief_holds_its_pins_and_never_reaches_padding(spread):
    given, answer = puzzle("2x3", 8)
    board, _ = board_of(Example(replace(given, pins={4: (1, 0)}), answer), puzzle("3x3", 8))
    belief = sinkhorn(spread * torch.randn(2, 9, 9), board).exp()
    torch.testing.assert_close(belief.sum(2), torch.ones(2, 9))
    assert belief[0, 1, 4] == pytest.approx(1)
    assert belief[0, :6, 6:].sum() == 0
    if spread == 1:
        torch.testing.assert_close(belief.sum(1), torch.ones(2, 9), atol=0.02, rtol=0)


def test_any_order_of_identical_elements_is_right():
    board, answer = board_of(Example.in_order(["Again.", "Stop.", "Again.", "End."]))
    orders = [2, 1, 0, 3], [1, 0, 2, 3]
    losses = [head_of(certain(torch.tensor([order])), board, answer).loss.sum() for order in orders]
    assert losses[0] == pytest.approx(0, abs=1e-5)
    assert losses[1] > 30


def test_noise_keeps_true_elements_or_moves_a_region_by_one_slot(monkeypatch):
    board, answer = board_of(*[puzzle("4x5", 8)] * 400)
    state, share = noise.noisy_state(answer, board, empty_share=0.25)
    is_fixed, held = state.amax(2) == 1, state.argmax(2)
    assert (share == 0).float().mean() == pytest.approx(0.25, abs=0.06)
    assert (state * is_fixed[..., None]).sum(1).max() == 1
    offsets = board.cells - board.cells[0, answer.argsort(1).gather(1, held)]
    mistakes = [
        own[fixed & own.any(1)].unique(dim=0) for own, fixed in zip(offsets, is_fixed, strict=True) if fixed.sum() < 19
    ]
    assert {tuple(own.abs().sum(1).tolist()) for own in mistakes} == {(), (1,)}

    monkeypatch.setattr(noise, "MISTAKEN_SHARE", 0)
    state, share = noise.noisy_state(answer, board, empty_share=0)
    is_fixed = state.amax(2) == 1
    assert (state.argmax(2) == answer)[is_fixed].all()
    assert is_fixed.float().mean().item() == pytest.approx(share.mean().item(), abs=0.03)


def test_of_two_slots_that_want_one_element_only_the_surer_has_it():
    board, _ = board_of(Example.in_order(["a", "b", "c"]))
    step = fix_surest(torch.tensor([[[0.5, 0.3, 0.2], [0.45, 0.3, 0.25], [0.05, 0.4, 0.55]]]).log(), 1.0, board)
    assert step.held.tolist() == [[0, FREE, 2]]
    torch.testing.assert_close(step.state[0], torch.eye(3))


def test_the_sampler_fills_the_board_and_frees_a_slot_that_comes_into_doubt():
    board, _ = board_of(Example.in_order(["a", "b", "c", "d"]))
    mistaken, right = torch.diag(torch.tensor([9.0, 0, 0, 0])), torch.diag(torch.tensor([2.0, 4, 6, 8])).flip(1)
    logits, states = iter([mistaken, right, right, right]), []

    def denoise(state):
        states.append(state)
        return sinkhorn(next(logits)[None], board)

    held = [step.held[0].tolist() for step in reverse_process(denoise, board, 4)]
    assert held == [[0, FREE, FREE, FREE], [FREE, FREE, 1, 0], [FREE, 2, 1, 0], [3, 2, 1, 0]]
    assert torch.equal(states[0], empty(board))


def test_a_set_that_has_settled_keeps_its_belief_and_once_all_have_the_network_rests():
    board, _ = board_of(Example.in_order(["a", "b", "c"]), Example.in_order(["d", "e", "f"]))
    sure, other, unsure, calls = 20 * torch.eye(3), 20 * torch.eye(3).flip(0), torch.eye(3), []
    logits = [(sure, unsure), (sure, other), (other, sure), (other, sure)]

    def denoise(state):
        calls.append(state)
        return sinkhorn(torch.stack(logits[len(calls) - 1]), board)

    steps = list(reverse_process(denoise, board, 9, settled_above=0.9))
    assert (len(calls), steps[-1].held.tolist()) == (4, [[0, 1, 2]] * 2)
    assert [int((step.held[0] != FREE).sum()) for step in steps] == [1, 1, 1, 2, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("size", "least", "most"),
    [("tiny", 0.8, 1.25), ("small", 8, 12.5), ("base", 80, 125), ("large", 350, 450), ("giant", 2000, 2500)],
)
def test_the_sizes_have_their_millions_of_parameters(size, least, most):
    with torch.device("meta"):
        model = load_run_config(["puzzle/best", f"method.size={size}"]).build()
    assert least < sum(one.numel() for one in model.parameters()) / 1e6 < most


def test_the_count_of_flops_is_torchs():
    board, _ = board_of(puzzle("6x6", 8))
    network = SlotNetwork(Size(128, 2, 32), 16, 2, "torch")
    context = network.condition(
        torch.randn(1, 36, 16), Odds.of(torch.rand(1, 4, 36, 36), torch.rand(1, 4, 36), board), board
    )
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(empty(board), context)
    assert network.flops(36) == pytest.approx(counter.get_total_flops(), rel=0.01)


@pytest.mark.parametrize(("optimiser", "wide", "output"), [("muon", 1 / 2, 1 / 4), ("adamw", 1 / 4, 1 / 4)])
def test_wider_matrices_get_lower_rates(optimiser, wide, output):
    config = load_run_config(["puzzle/best_cpu", f"train.optimiser={optimiser}", "train.lr_width=64"]).train
    shapes = [(256, 256), (4, 256), (256, 32), (256,)]
    assert [width_factor(torch.Size(shape), config) for shape in shapes] == [wide, output, 1, 1]


def test_passes_that_are_differentiated_apart_add_up_and_call_each_layer_once(corpus):
    model, (batch, truth) = load_run_config(corpus.slot_run()).build(), collate([puzzle("3x4", 8)])
    calls = []
    model.network.blocks[0].register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))

    def gradient(only_pass):
        torch.manual_seed(0)
        model.only_pass = only_pass
        return torch.autograd.grad(model(batch, truth), list(model.parameters()), materialize_grads=True)

    for whole, first, second in zip(gradient(None), gradient(0), gradient(1), strict=True):
        torch.testing.assert_close(first + second, whole, atol=1e-4, rtol=1e-3)
    assert calls == [True, True, False, True, False, True]
