import numpy as np
import pytest
import torch

import posdiff
from posdiff.denoiser.seam import candidates, springs
from posdiff.packing import Packing
from posdiff.sets import ElementSet, SetBatch, collate
from support import puzzle


@pytest.fixture(scope="module")
def model():
    return posdiff.load("puzzle", device="cpu").method


def spring_system():
    packing = Packing([5, 7])
    others = packing.start_of[:, None] + torch.randint(5, (12, 3))
    return (
        others,
        *(torch.rand(12, width, dtype=torch.float64).add(0.1).requires_grad_() for width in (3, 2, 2)),
        packing,
    )


def test_spring_gradients_are_right():
    others, *inputs, packing = spring_system()
    assert torch.autograd.gradcheck(
        lambda *parts: springs._Settle.apply(others, *parts, parts[1].detach(), packing), inputs
    )


def test_iterative_and_direct_solves_agree(monkeypatch):
    *system, packing = spring_system()
    direct = springs.settle(*system, torch.zeros(12, 2), packing)
    monkeypatch.setattr(springs, "DIRECT_LIMIT", 0)
    torch.testing.assert_close(springs.settle(*system, torch.zeros(12, 2), packing), direct, atol=5e-3, rtol=0)


@pytest.mark.parametrize("rotation", [False, True])
def test_scoring_in_blocks_changes_nothing(model, monkeypatch, rotation):
    batch = collate([puzzle("5x5", rotation=rotation)])[0]
    codes = model.encoder(batch).sides
    whole = candidates.find_candidates(codes, batch, 8)
    torch.testing.assert_close(candidates.seam_logits(codes, whole.mates[:, 0]), whole.logits[:, 0], atol=0.1, rtol=0)
    monkeypatch.setattr(candidates, "_BLOCK_PAIRS", 700)
    torch.testing.assert_close(candidates.find_candidates(codes, batch, 8).log_total, whole.log_total, atol=0.1, rtol=0)


def test_turning_pieces_only_renames_their_sides(model):
    given = puzzle("3x3", "16x24").given
    turned = ElementSet(np.rot90(given.elements, 2, (1, 2)), given.grid)
    before, after = (model.encoder(SetBatch([one])).sides.key for one in (given, turned))
    torch.testing.assert_close(after, before.roll(2, 1), atol=0.5, rtol=0.1)


def test_other_puzzles_in_the_batch_do_not_matter(model):
    examples = [puzzle("4x7", "20x28"), puzzle("6x6", rotation=True), puzzle("6x6", missing=0.1), puzzle("1x1")]
    together = model.solve(SetBatch([example.given for example in examples]))
    for example, solution in zip(examples, together, strict=True):
        (alone,) = model.solve(SetBatch([example.given]))
        assert (alone.slots.tolist(), alone.turns.tolist()) == (solution.slots.tolist(), solution.turns.tolist())


def test_the_network_cannot_see_the_order_of_its_input(model):
    given, order = puzzle("5x6").given, np.random.default_rng(1).permutation(30)
    first, second = (model.solve(SetBatch([one]))[0] for one in (given, given.reordered(order)))
    np.testing.assert_allclose(second.path, first.path[:, order], atol=0.02)
