import pytest
import torch

from posdiff.training.adafactor import Adafactor

SHAPES = [(5,), (7,), (), (6, 4), (6, 4), (3, 9), (4, 1, 3, 3), (2, 3, 3, 3), (8, 4, 1, 1), (2, 8, 1, 1)]


def twins(weight_decay):
    start = [torch.randn(shape) * 0.1**index for index, shape in enumerate(SHAPES)]
    groups = [[{"params": [x.clone().requires_grad_() for x in start], "weight_decay": weight_decay}] for _ in range(2)]
    return Adafactor(groups[0], lr=0.5), torch.optim.Adafactor(groups[1], lr=0.5)


def step(optimisers, unused=None):
    gradients = [
        None if index == unused else torch.randn(shape) * 0.1 ** (9 - index) for index, shape in enumerate(SHAPES)
    ]
    for optimiser in optimisers:
        for parameter, gradient in zip(optimiser.param_groups[0]["params"], gradients, strict=True):
            parameter.grad = gradient
        optimiser.step()


def assert_alike(*optimisers):
    both = [[(x, optimiser.state[x]) for x in optimiser.param_groups[0]["params"]] for optimiser in optimisers]
    torch.testing.assert_close(*both, atol=0, rtol=2e-4)


@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
def test_weights_and_state_follow_torchs(weight_decay):
    optimisers = twins(weight_decay)
    for number in range(8):
        step(optimisers, unused=3 if number == 2 else None)
    assert_alike(*optimisers)


def test_a_skipped_step_leaves_no_trace_even_as_the_first():
    ours, theirs = twins(0.1)
    for _ in range(2):
        ours.found_inf = torch.ones(())
        for parameter in ours.param_groups[0]["params"]:
            parameter.grad = torch.full_like(parameter, torch.nan)
        ours.step()
        ours.found_inf = torch.zeros(())
        step([ours, theirs])
    assert_alike(ours, theirs)
