import pytest
import torch
import transformers

from posdiff.training.adafactor import Adafactor

SHAPES = [(5,), (7,), (), (6, 4), (6, 4), (3, 9), (4, 1, 3, 3), (2, 3, 3, 3), (8, 4, 1, 1), (2, 8, 1, 1)]


def twins(other=transformers.Adafactor, lr=1e-2, **options):
    start = [torch.randn(shape) * 0.1**index for index, shape in enumerate(SHAPES)]
    groups = [[{"params": [x.clone().requires_grad_() for x in start], **options}] for _ in range(2)]
    return Adafactor(groups[0], lr), other(groups[1])


def step(optimisers, unused=None, scale=1.0):
    gradients = [
        None if index == unused else torch.randn(shape) * scale * 0.1 ** (9 - index)
        for index, shape in enumerate(SHAPES)
    ]
    for optimiser in optimisers:
        for parameter, gradient in zip(optimiser.param_groups[0]["params"], gradients, strict=True):
            parameter.grad = gradient
        optimiser.step()


def assert_alike(*optimisers):
    torch.testing.assert_close(*(optimiser.param_groups[0]["params"] for optimiser in optimisers), atol=0, rtol=2e-4)


@pytest.mark.parametrize("scale", [1.0, 1e-8, 0.0])
def test_weights_follow_those_of_the_authors_optimiser_however_small_the_gradients(scale):
    optimisers = twins()
    for number in range(8):
        step(optimisers, unused=3 if number == 2 else None, scale=scale)
    assert_alike(*optimisers)


def test_the_rate_weight_decay_and_state_are_torchs_so_that_the_first_releases_checkpoints_resume():
    ours, theirs = twins(lambda groups: torch.optim.Adafactor(groups, 0.5, eps=(1e-18, 1e-3)), 0.5, weight_decay=0.1)
    for _ in range(8):
        step([ours, theirs], scale=1e3)
    assert_alike(ours, theirs)
    states = [[optimiser.state[x] for x in optimiser.param_groups[0]["params"]] for optimiser in (ours, theirs)]
    torch.testing.assert_close(*states, atol=0, rtol=2e-4)


def test_a_skipped_step_leaves_no_trace_even_as_the_first():
    ours, theirs = twins()
    for _ in range(2):
        ours.found_inf = torch.ones(())
        for parameter in ours.param_groups[0]["params"]:
            parameter.grad = torch.full_like(parameter, torch.nan)
        ours.step()
        ours.found_inf = torch.zeros(())
        step([ours, theirs])
    assert_alike(ours, theirs)
