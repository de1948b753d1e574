import numpy as np
import pytest
import torch

from posdiff.nn import ops
from posdiff.nn.ragged import Packing
from posdiff_kernels import _C

LANES = [lanes for lanes in (4, 8, 16) if lanes <= _C.WIDEST_LANES]


def attend(q, k, v, packing, lanes=4, threads=2):
    out = np.full(v.shape, np.inf, np.float32)
    _C.attend(q.numpy(), k.numpy(), v.numpy(), packing.offsets, out, threads, lanes)
    return torch.from_numpy(out)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize(("head_size", "value_size"), [(32, 32), (144, 32), (7, 136), (1, 1), (456, 456)])
@pytest.mark.parametrize(("spread", "tolerance"), [(1, 5e-6), (20, 5e-3)])
def test_equals_the_twin_in_double_precision(lanes, head_size, value_size, spread, tolerance):
    packing = Packing((5, 1, 144, 6, 7, 33, 16, 200))
    q, k = (spread * torch.randn(packing.total, 2, 3, head_size)).unbind(1)
    v = torch.randn(3, packing.total, value_size).transpose(0, 1)
    expected = ops.attend(q.double(), k.double(), v.double(), packing, "torch").float()
    torch.testing.assert_close(attend(q, k, v, packing, lanes), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("lanes", LANES)
def test_a_set_depends_on_neither_threads_nor_other_sets_and_keeps_its_nan(lanes):
    q, k, v = torch.randn(3, 30, 2, 20)
    k[3, :, 0] = torch.nan
    together = attend(q, k, v, Packing((19, 11)), lanes, threads=3)
    assert together[:19].isnan().all()
    assert torch.equal(together[19:], attend(q[19:], k[19:], v[19:], Packing([11]), lanes, threads=1))


def test_auto_uses_it_only_where_no_gradient_is_wanted(monkeypatch):
    calls, kernel = [], _C.attend
    monkeypatch.setattr(_C, "attend", lambda *parts: calls.append(1) or kernel(*parts))
    packing, (q, k, v, skip) = Packing((4, 9)), torch.randn(4, 13, 2, 8, requires_grad=True)
    expected = ops.attend(q, k, v, packing, "auto", skip, gelu=True)
    with torch.no_grad():
        ops.attend(q, k, v, packing, "torch")
        assert not calls
        torch.testing.assert_close(ops.attend(q, k, v, packing, "auto", skip, gelu=True), expected)
    assert calls == [1]


def test_bad_arguments_are_refused():
    x, packing = torch.randn(4, 2, 8), Packing([4])
    for arguments, message in [
        ((x, x[:3], x, packing), "matching shapes"),
        ((x, x[..., :4], x, packing), "matching sizes"),
        ((x, x, x[..., ::2], packing), "dense"),
        ((x, x, x, Packing([5])), "a row for each"),
        ((x, x, x, packing, 32), "lanes"),
    ]:
        with pytest.raises(ValueError, match=message):
            attend(*arguments)
