import pytest
import torch

from posdiff.training.fragments import Fragment
from posdiff.training.muon import Muon, orthogonalised


def muon(parameters, **group):
    fragments = [Fragment(one, one.shape) for one in parameters]
    return Muon([{"params": parameters, **group}], 0.01, (0.9, 0.98), fragments, torch.device("cpu"))


@pytest.mark.parametrize("shape", [(32, 32), (24, 200), (200, 24)])
@pytest.mark.parametrize("scale", [1e-12, 1e3])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_directions_are_kept_and_their_lengths_evened(monkeypatch, shape, scale, bf16, tolerance):
    monkeypatch.setattr("posdiff.training.muon.has_fast_bf16", lambda _: bf16)
    u, lengths, v = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    within = u.T @ orthogonalised(scale * u[None] * torch.logspace(0, -2, len(lengths)) @ v)[0] @ v.T
    assert 0.6 < within.diagonal().min() < within.diagonal().max() < 1.25
    torch.testing.assert_close(within, within.diagonal().diag(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("shape", [(32, 64), (32, 4, 4, 4), (2, 64), (7,)])
def test_weights_follow_torchs_muon_or_adamw_and_a_skipped_step_leaves_no_trace(shape):
    start, is_matrix = torch.randn(shape), shape[0] == 32
    ours, theirs = start.clone().requires_grad_(), (start.flatten(1) if is_matrix else start).clone().requires_grad_()
    optimiser, options = muon([ours], weight_decay=0.1), {"lr": 0.01, "weight_decay": 0.1}
    if is_matrix:
        other = torch.optim.Muon([theirs], adjust_lr_fn="match_rms_adamw", **options)
    else:
        other = torch.optim.AdamW([theirs], betas=(0.9, 0.98), **options)
    for _ in range(5):
        optimiser.found_inf, ours.grad = torch.ones(()), torch.full(shape, torch.nan)
        optimiser.step()
        optimiser.found_inf, ours.grad = torch.zeros(()), torch.randn(shape)
        theirs.grad = ours.grad.view_as(theirs).clone()
        optimiser.step()
        other.step()
    moved, expected = ours - start, theirs.view(shape) - start
    assert (moved - expected).norm() < (0.05 if is_matrix else 1e-3) * expected.norm()  # torch's Muon works in bf16


def test_a_large_matrix_moves_as_its_blocks_of_rows_would():
    whole, gradient = torch.zeros(512, 300), torch.randn(512, 300)
    halves = [torch.zeros(256, 300), torch.zeros(256, 300)]
    whole.grad, (halves[0].grad, halves[1].grad) = gradient, gradient.chunk(2)
    muon([whole, *halves]).step()
    torch.testing.assert_close(whole, torch.cat(halves))
    assert whole.square().mean().sqrt() == pytest.approx(0.002, rel=0.2)


def test_matrices_that_share_their_launches_move_as_each_would_alone():
    together, alone = ([torch.ones(20, 30) for _ in range(3)] for _ in range(2))
    for scale, (one, other) in enumerate(zip(together, alone, strict=True)):
        one.grad = other.grad = 10**scale * torch.randn(20, 30)
        muon([other]).step()
    muon(together).step()
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
