import numpy as np
import pytest
import torch

import posdiff
from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet
from posdiff.nn.batch import SetBatch
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams import candidates, shortlists, springs
from posdiff.puzzle.seams.borders import BorderConfig
from posdiff.puzzle.seams.candidates import SideCodes
from posdiff.puzzle.seams.places import log_places
from posdiff.puzzle.seams.strips import buckets, gap_statistics
from posdiff_kernels.seam_scores import IMPOSSIBLE
from support import puzzle


@pytest.fixture(scope="module")
def model():
    return posdiff.load("puzzle-0.2", device="cpu").method


def spring_system():
    packing = Packing([5, 7, 5, 9])
    others = packing.start_of[:, None] + torch.randint(5, (26, 3))
    inputs = [torch.rand(26, width, dtype=torch.float64).add(0.1).requires_grad_() for width in (3, 2, 2)]
    return others, packing, inputs


def test_spring_gradients_are_right():
    others, packing, inputs = spring_system()
    assert torch.autograd.gradcheck(lambda *parts: springs.Springs(others, packing).settle(*parts, parts[1]), inputs)


@pytest.mark.parametrize(("setting", "value"), [("DIRECT_LIMIT", 9), ("_MOST_ENTRIES", 100), ("DIRECT_LIMIT", 0)])
def test_padded_grouped_and_iterative_solves_minimise_the_energy(monkeypatch, setting, value):
    others, packing, (stiffness, load, pull) = spring_system()
    monkeypatch.setattr(springs, setting, value)
    x = springs.Springs(others, packing).settle(stiffness, load, pull, torch.zeros(26, 2)).detach().requires_grad_()
    energy = (stiffness * (x[others] - x[:, None]).square().sum(2)).sum() + (pull * x**2 - 2 * load * x).sum()
    assert torch.autograd.grad(energy, x)[0].abs().max() < (1e-9 if value else 0.02)


def test_turning_pieces_only_renames_their_sides(model):
    given = puzzle("3x3", "16x24").given
    turned = ElementSet(np.rot90(given.elements, 2, (1, 2)), given.grid)
    before, after = (model.encoder(SetBatch([one])).key for one in (given, turned))
    torch.testing.assert_close(after, before.roll(2, 1), atol=0.5, rtol=0.1)


def test_other_puzzles_in_the_batch_do_not_matter(model):
    examples = [puzzle("4x7", "20x28"), puzzle("6x6", rotation=True), puzzle("6x6", missing=0.1), puzzle("1x1")]
    together = model.solve(SetBatch([example.given for example in examples]))
    for example, solution in zip(examples, together, strict=True):
        (alone,) = model.solve(SetBatch([example.given]))
        assert (alone.slots.tolist(), alone.turns.tolist()) == (solution.slots.tolist(), solution.turns.tolist())


def test_blank_borders_get_longer_lists_that_no_other_puzzle_in_the_batch_shares(model):
    photo = puzzle("9x9", 16).given
    blank = ElementSet(np.pad(photo.elements, [(0, 0), (0, 0), (1, 1), (0, 0)]), photo.grid)
    with torch.no_grad():
        batch = SetBatch([photo, blank])
        logits = model.denoiser.condition(model.encoder(batch), batch).scores.candidates.logits
    assert [own.unique().tolist() for own in (logits > IMPOSSIBLE).sum(1).chunk(2)] == [[48], [80]]


def test_the_network_cannot_see_the_order_of_its_input(model):
    given, order = puzzle("5x6").given, np.random.default_rng(1).permutation(30)
    first, second = (model.solve(SetBatch([one]))[0] for one in (given, given.reordered(order)))
    np.testing.assert_allclose(second.path, first.path[:, order], atol=0.02)


@pytest.mark.parametrize("rotation", [False, True])
@torch.no_grad()
def test_tiles_keep_the_candidates_that_whole_rows_do(monkeypatch, rotation):
    packing = Packing([21, 21])
    codes = candidates.SideCodes(*torch.rand(2, 42, 4, 16), *torch.rand(2, 42, 4))
    whole = candidates.seam_candidates(codes, packing, [rotation] * 2, 5, "torch")
    monkeypatch.setattr(shortlists, "_TILE", 8)
    tiled = shortlists.tiled_candidates(codes, packing, [rotation] * 2, 5)
    torch.testing.assert_close(tiled[:2], whole[:2])


@pytest.mark.parametrize("rotation", [False, True])
def test_an_inverted_file_finds_nearly_all_best_mates_and_none_twice(monkeypatch, rotation):
    batch = SetBatch([puzzle("20x30", 12, rotation=rotation).given])
    with torch.no_grad():
        problem = SideCodes(*posdiff.load("puzzle-0.1").method.encoder(batch)[1:]), batch.packing, [rotation], 5
    exact = shortlists.tiled_candidates(*problem)
    monkeypatch.setattr(shortlists, "_CLUSTER", 20)
    found = shortlists.tiled_candidates(*problem)
    assert (found.mates.diff() > 0).all()
    assert (found.mates != exact.mates).any()
    assert (found.mates == exact.mates.gather(1, exact.logits.argmax(1, keepdim=True))).any(1).float().mean() > 0.95


def test_a_thumbnail_sees_the_middle_of_a_piece_and_a_long_side_keeps_its_detail():
    pieces = np.zeros((2, 200, 40, 3), np.uint8)
    pieces[:, ::2] = 200
    middle, swapped = pieces.copy(), pieces[:, ::-1]
    middle[:, 80:120, 15:25] = 90

    def sees(other, **settings):
        encoder = BorderConfig(**settings).build("torch")
        before, after = (encoder(SetBatch([ElementSet(own, puzzle("1x2").given.grid)])) for own in (pieces, other))
        return not torch.allclose(before.query, after.query, atol=1e-4)

    assert [sees(middle, longest_side=256), sees(middle, longest_side=256, thumbnail=16)] == [False, True]
    assert [sees(swapped, longest_side=100), sees(swapped, longest_side=256)] == [False, True]


def test_places_are_chances_over_each_puzzles_own_rows_and_columns():
    batch = SetBatch([puzzle("2x5", 8).given, puzzle("3x1", 8).given])
    chances = log_places(torch.tensor([1.0, 0]).expand(13, 2, 2), batch).exp()
    torch.testing.assert_close(chances.sum(2), torch.ones(13, 2))
    assert (chances[[0, -1]] > 0).sum(2).tolist() == [[2, 5], [3, 1]]
    assert (chances[0, 1].diff() < 0).all()


@pytest.mark.parametrize("piece", [32, "27x40"])
def test_mirror_images_do_not_make_worn_pieces_pass_for_clean(piece):
    def wear(pieces):
        given = ElementSet(pieces, Grid(1, len(pieces)))
        return torch.cat(
            [gap_statistics(one)[:1, :3] for one in buckets(SetBatch([given], torch.device("cpu")), 8, 64)]
        )

    worn = np.asarray(puzzle("6x6", piece, erosion=3).given.elements)
    assert (wear(np.concatenate([worn, worn[:, :, ::-1]])) - wear(worn)).abs().max() < 0.5
