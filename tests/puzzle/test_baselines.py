"""The two learned rivals of Positional Diffusion's Table 2."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.core.grid import Grid
from posdiff.nn.batch import SetBatch
from posdiff.puzzle.baselines.po_la import _later
from support import fit, puzzle

SMALL = {
    "po_la": ["method={size: 12, channels: 8}"],
    "ganzzle": [
        "encoder={model: test_resnet, pretrained: false, size: 8, strides: [4]}",
        "method={width: 32, channels: [16, 8], crop_from: 1}",
    ],
}
PICTURES = ("chelsea.png", "coffee.png", "astronaut.png")


def built(name, *overrides):
    config = load_run_config([f"baselines/{name}_cpu", "task.grids=2x3", *SMALL[name], *overrides])
    return posdiff.Solver(config.task, config.build("torch").eval())


@pytest.mark.parametrize(("name", "grids"), [("po_la", ["2x3"] * 3), ("ganzzle", ["2x3", "3x3", "3x2"])])
def test_overfits_a_few_puzzles(name, grids):
    method, rng = built(name).method, np.random.default_rng(0)
    examples = [puzzle(grid, 16, name=picture) for grid, picture in zip(grids, PICTURES, strict=True)]
    fit(method, lambda: examples, steps=150, lr=1e-3)
    assert all(weight.grad is not None for weight in method.parameters())
    examples = [example.shuffled(rng) for example in examples]
    solutions = method.solve(SetBatch([example.given for example in examples]))
    assert [one.slots.tolist() for one in solutions] == [one.answer.slots.tolist() for one in examples]


def test_po_la_descends_the_total_cost_of_its_paper():
    grid, costs, soft = Grid(2, 3), torch.randn(2, 6, 6), torch.rand(6, 6, requires_grad=True)
    costs, board = costs - costs.mT, soft.view(6, *grid)
    lines = [(costs[0], board[:, row]) for row in range(2)] + [(costs[1], board[:, :, col]) for col in range(3)]
    total = sum(
        line[:, p] @ cost @ line[:, q] * np.sign(q - p)
        for cost, line in lines
        for p, q in np.ndindex(line.shape[1], line.shape[1])
    )
    torch.testing.assert_close(
        2 * (costs @ soft @ torch.tensor(_later(grid))).sum(0), *torch.autograd.grad(total, soft)
    )


def test_one_backward_pass_gives_ganzzles_generator_and_discriminator_each_its_own_gradient():
    method = built("ganzzle").method
    drawn, real = ([torch.randn(3, 3, side, side, requires_grad=True) for side in (4, 8)] for _ in range(2))
    judge, weights = method.discriminator, list(method.discriminator.parameters())
    expected = (
        *torch.autograd.grad(F.softplus(-judge(drawn)).mean(), drawn),
        *torch.autograd.grad((F.softplus(judge(drawn)) + F.softplus(-judge(real))).mean(), weights),
    )
    torch.testing.assert_close(torch.autograd.grad(method._contest(drawn, real), [*drawn, *weights]), expected)


@pytest.mark.parametrize("name", SMALL)
def test_pins_hold_and_damage_is_refused(name):
    solver, pieces = built(name), puzzle("2x3").given.elements
    assert solver.solve(pieces, "2x3", pins={4: 1}).slots[4] == 1
    for elements, options in ((pieces[:5], {}), (pieces, {"rotation": True})):
        with pytest.raises(posdiff.InputError, match="needs every piece"):
            solver.solve(elements, "2x3", **options)


def test_po_la_is_for_one_size():
    with pytest.raises(posdiff.InputError, match="only 2x3 puzzles, not 3x2"):
        built("po_la").solve(puzzle("3x2").given.elements, "3x2")
    with pytest.raises(posdiff.InputError, match="exactly one"):
        built("po_la", "task.grids=[2x3,3x3]")
