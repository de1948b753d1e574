"""Runs on a GPU if there is one, and otherwise in Triton's interpreter."""

import pytest
import torch

from posdiff.nn.hardware import default_device
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams import candidates
from posdiff.puzzle.seams.candidates import SideCodes, seam_candidates
from posdiff_kernels.seam_scores import IMPOSSIBLE

DEVICE = default_device()
SIZES, ROTATIONS = (70, 1, 3, 35, 2), (False, False, False, True, True)


def random_codes(total, size):
    """Some errors are negative, as rounding makes them."""
    query, key = torch.rand(2, total, 4, size) - 0.35
    return SideCodes(*(x.to(DEVICE).requires_grad_() for x in (query, key, *4 * torch.rand(2, total, 4))))


def every_logit(codes, packing):
    """The definition, in fp64: [sides, sides], and -inf where two sides cannot meet."""
    query, key, gain, bias = (part.flatten(0, 1).double() for part in codes)
    fits = bias[:, None] - gain[:, None] * ((query @ key.T).clamp(min=0) + 0.05).log()
    side = torch.arange(len(query), device=DEVICE)
    set_index, turns = packing.set_of[side // 4], packing.spread(ROTATIONS)[side // 4]
    meet = (set_index[:, None] == set_index) & (turns[:, None] | ((side[:, None] + 2) % 4 == side % 4))
    return (fits + fits.T).where(side[:, None] // 4 != side // 4, IMPOSSIBLE).where(meet, -torch.inf)


@pytest.mark.parametrize(("backend", "block_pairs"), [("torch", 2**22), ("torch", 700), ("triton", None)])
@pytest.mark.parametrize(("keep", "size"), [(16, 32), (6, 21)])
def test_mates_logits_totals_and_gradients_match_the_definition(monkeypatch, backend, block_pairs, keep, size):
    monkeypatch.setattr(candidates, "_BLOCK_PAIRS", block_pairs)
    packing = Packing(SIZES, DEVICE)
    codes = random_codes(packing.total, size)
    mates, logits, log_total = seam_candidates(codes, packing, ROTATIONS, keep, backend)
    everything, real = every_logit(codes, packing), logits > IMPOSSIBLE

    assert (mates.diff(dim=1) >= 0).all()
    assert (mates.diff(dim=1)[real[:, 1:]] > 0).all()
    best = everything.topk(keep).values.clamp(min=IMPOSSIBLE).float()
    torch.testing.assert_close(logits.sort(descending=True).values, best, atol=1e-3, rtol=0)
    expected = everything.gather(1, mates).where(real, IMPOSSIBLE).float(), everything.logsumexp(1).float()
    torch.testing.assert_close((logits, log_total), expected, atol=1e-3, rtol=0)
    upstream = [torch.randn_like(one) for one in expected]
    gradients = [torch.autograd.grad(results, codes, upstream) for results in ((logits, log_total), expected)]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_a_nan_reaches_the_total_and_leaves_the_mates_in_range(backend):
    codes = SideCodes(*(part.detach() for part in random_codes(5, 16)))
    codes.query[2] = torch.nan
    mates, _, log_total = seam_candidates(codes, Packing([5], DEVICE), [False], 4, backend)
    assert log_total.isnan().all()
    assert ((mates >= 0) & (mates < 20)).all()


def test_codes_that_do_not_match_are_refused():
    codes = random_codes(2, 16)
    with pytest.raises(ValueError, match="matching shapes"):
        seam_candidates(codes._replace(key=codes.key[..., :8]), Packing([2], DEVICE), [False], 4, "triton")
