"""Runs on a GPU if there is one, and otherwise in Triton's interpreter."""

from itertools import accumulate

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from posdiff.nn.hardware import default_device
from posdiff_kernels import slot_head_blocks
from posdiff_kernels.slot_head import Problem, slot_head
from posdiff_kernels.slot_head_blocks import Blocks
from posdiff_kernels.slot_head_kernels import Kernels

SIZES, ROUNDS = (3, 70, 1, 33), 3
STARTS = list(accumulate(SIZES, initial=0))
PASSES = {"triton": (Kernels(), default_device()), "blocks": (Blocks(), torch.device("cpu"))}


def problem(device, spread=0.5, bias=True, looks=True):
    query, key, biases = (spread * torch.randn(STARTS[-1], width) for width in (24, 24, max(SIZES)))
    labels, numbers = torch.zeros(2, STARTS[-1], dtype=torch.int64), torch.arange(STARTS[-1])
    labels[0, 5] = labels[1, 40] = 1
    wanted = numbers.clone()
    wanted[5], wanted[40] = 40, 5
    given = [x.to(device).requires_grad_() for x in (query, key, biases)]
    spans, both = torch.tensor([STARTS[:-1], SIZES]).T, torch.stack([wanted // 3, numbers // 3])
    tables = spans.to(device), labels.to(device), both.to(device) if looks else None
    return Problem(*given[:2], given[2] if bias else None, *tables, max(SIZES))


def definition(x, values):
    """Set by set, in fp64 and in logarithms."""
    found = []
    for start, size in zip(STARTS, SIZES, strict=False):
        rows = slice(start, start + size)
        logits = x.query[rows].double() @ x.key[rows].double().T + (0 if x.bias is None else x.bias[rows, :size])
        logits = logits.where(x.labels[0, rows, None] == x.labels[1, rows], -torch.inf)
        u = -logits.logsumexp(1, keepdim=True)
        for _ in range(ROUNDS):
            v = -(logits + u).logsumexp(0)
            u = -(logits + v).logsumexp(1, keepdim=True)
        found.append([u[:, 0], v])
        if x.looks is not None:
            found[-1].append(
                -(logits + u + v).where(x.looks[0, rows, None] == x.looks[1, rows], -torch.inf).logsumexp(1)
            )
        if values is not None:
            found[-1].append((logits + u + v).exp() @ values[rows].double())
    return [torch.cat(parts).float() for parts in zip(*found, strict=True)]


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize(
    ("spread", "bias", "looks", "width"),
    [(0.5, True, True, 40), (0.5, True, False, 0), (0.5, False, False, 5), (6, False, True, 0)],
)
def test_results_and_gradients_match_the_definition(monkeypatch, name, spread, bias, looks, width):
    monkeypatch.setattr(slot_head_blocks, "_PAIRS_IN_A_BLOCK", 2000)
    passes, device = PASSES[name]
    x = problem(device, spread, bias, looks)
    values = torch.randn(STARTS[-1], width).to(device).requires_grad_() if width else None
    inputs = [one for one in (*x[:3], values) if one is not None]
    found, expected = [one for one in slot_head(passes, x, ROUNDS, values) if one is not None], definition(x, values)
    upstream = [torch.randn_like(one) for one in expected]
    both = ([*results, *torch.autograd.grad(results, inputs, upstream)] for results in (found, expected))
    for ours, theirs in zip(*both, strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-4 * spread * theirs.abs().max().item(), rtol=0)


@pytest.mark.parametrize("name", PASSES)
def test_a_nan_reaches_its_sets_loss_and_no_other(name):
    passes, device = PASSES[name]
    x = problem(device)
    x.query.detach()[1, 0] = torch.nan
    assert slot_head(passes, x, 2, None)[2].isnan().tolist() == [True] * 3 + [False] * (STARTS[-1] - 3)


@pytest.mark.parametrize("name", PASSES)
def test_without_a_bias_nothing_is_as_large_as_a_sets_matrix(monkeypatch, name):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            self.size = max([self.size, *(x.numel() for x in tree_leaves(result) if getattr(x, "dim", int)() > 1)])
            return result

    monkeypatch.setattr(slot_head_blocks, "_PAIRS_IN_A_BLOCK", 2000)
    passes, device = PASSES[name]
    vectors, numbers = torch.randn(100, 8).to(device).requires_grad_(), torch.arange(100, device=device).expand(2, -1)
    x = Problem(vectors, vectors, None, torch.tensor([[0, 100]]).to(device), 0 * numbers, numbers, 100)
    with Largest() as largest:
        sum(one.sum() for one in slot_head(passes, x, 1, vectors)).backward()
    assert 800 <= largest.size <= 2000


def test_tensors_that_do_not_match_are_refused():
    x = problem("cpu")
    for wrong in (x._replace(key=x.key[:, :8]), x._replace(query=x.query.double()), x._replace(bias=x.bias[:, :8])):
        with pytest.raises(ValueError, match="the slot head needs"):
            slot_head(Blocks(), wrong, 1, None)
