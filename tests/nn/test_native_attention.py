import numpy as np
import pytest
import torch

from posdiff.nn import ops
from posdiff.nn.ops import native
from posdiff.nn.ragged import Packing
from posdiff_kernels import _C

LANES = [lanes for lanes in (4, 8, 16) if lanes <= _C.WIDEST_LANES]
SIZES = (5, 1, 144, 6, 7, 33, 16, 49, 200)


def attend(q, k, v, packing, lanes=4, threads=2, upstream=None):
    """The result, and with `upstream` the three gradients."""
    out, *gradients = (torch.full(x.shape, torch.inf, dtype=q.dtype) for x in (v, q, k, v))
    given = native._arrays(q, k, v, out), np.empty(q.shape[:2], np.float32), packing.offsets
    _C.attend(*given, None, threads, lanes)
    if upstream is None:
        return out
    _C.attend(*given, native._arrays(*gradients, upstream), threads, lanes)
    return [out, *gradients]


def largest_error(head_size, value_size, dtype, lanes, spread=1):
    packing = Packing(SIZES)
    q, k = (spread * torch.randn(packing.total, 2, 3, head_size)).to(dtype).unbind(1)
    v, upstream = torch.randn(2, 3, packing.total, value_size).to(dtype).transpose(1, 2)
    exact = [x.double().requires_grad_() for x in (q, k, v)]
    out = ops.attend(*exact, packing, "torch")
    expected = [out, *torch.autograd.grad(out, exact, upstream.double())]
    found = attend(q, k, v, packing, lanes, upstream=upstream)
    return np.max([((a - b).abs().max() / b.abs().max()).item() for a, b in zip(found, expected, strict=True)])


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize(("head_size", "value_size"), [(32, 32), (144, 32), (7, 136), (1, 1), (456, 456)])
@pytest.mark.parametrize(("spread", "tolerance"), [(1, 5e-6), (20, 2e-3)])
def test_result_and_gradients_equal_the_twins_in_double_precision(lanes, head_size, value_size, spread, tolerance):
    assert largest_error(head_size, value_size, torch.float32, lanes, spread) < tolerance


@pytest.mark.skipif(not _C.HAS_BF16, reason="this processor has no bf16")
@pytest.mark.parametrize(("head_size", "value_size"), [(64, 64), (144, 32), (6, 136)])
def test_bf16_loses_no_more_than_its_rounding(head_size, value_size):
    assert largest_error(head_size, value_size, torch.bfloat16, 16) < 2e-2


@pytest.mark.parametrize("lanes", LANES)
def test_a_set_depends_on_neither_threads_nor_other_sets_and_keeps_its_nan(lanes):
    q, k, v, upstream = torch.randn(4, 30, 2, 20)
    k[3, :, 0] = torch.nan
    together = torch.stack(attend(q, k, v, Packing((19, 11)), lanes, 3, upstream))
    assert together[:, :19].isnan().all()
    alone = torch.stack(attend(q[19:], k[19:], v[19:], Packing([11]), lanes, 1, upstream[19:]))
    assert torch.equal(together[:, 19:], alone)


def test_auto_uses_it_both_ways(monkeypatch):
    calls, kernel = [], _C.attend
    monkeypatch.setattr(_C, "attend", lambda *parts: calls.append(1) or kernel(*parts))
    packing, given = Packing((4, 9)), torch.randn(4, 13, 2, 8, requires_grad=True)
    outs = (ops.attend(*given[:3], packing, backend, given[3], gelu=True) for backend in ("auto", "torch"))
    torch.testing.assert_close(*([out, *torch.autograd.grad(out.square().sum(), given)] for out in outs))
    assert calls == [1, 1]


def test_bad_arguments_are_refused():
    x, packing = torch.randn(4, 2, 8), Packing([4])
    for arguments, message in [
        ((x, x[:3], x, packing), "matching shapes"),
        ((x, x[..., :4], x, packing), "matching sizes"),
        ((x, x, x[..., ::2], packing), "dense"),
        ((x, x, x, Packing([5])), "a row for each"),
        ((x, x, x, packing, 32), "lanes"),
        ((x, x, x.double(), packing), "float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            attend(*arguments)
