import time

import pytest
import torch

from posdiff import InputError, ops
from posdiff.diffusion.replay import replayed
from posdiff.ops import backends, reference
from posdiff.ops.trial import objection
from posdiff.packing import Packing

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def broken(*_):
    raise RuntimeError("out of shared memory")


def slow(*arguments):
    time.sleep(0.1)
    return reference.attend(*arguments)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda *arguments: reference.attend(*arguments) * 1.1, "disagrees"),
        (broken, "shared memory"),
        (slow, "times as long"),
    ],
)
def test_auto_falls_back_once_with_a_warning(monkeypatch, kernel, reason):
    monkeypatch.setattr(backends, "_wants_triton", lambda *_: True)
    monkeypatch.setattr(backends, "_triton_attend", kernel)
    backends._attention_passes.cache_clear()
    packing, (q, k, v) = Packing([6]), torch.randn(3, 6, 1, 8)
    with pytest.warns(UserWarning, match=reason) as warned:
        results = [ops.attend(q, k, v, packing, "auto") for _ in range(2)]
    assert len(warned) == 1
    assert torch.equal(results[1], reference.attend(q, k, v, packing))
    backends._attention_passes.cache_clear()


def test_a_right_and_quicker_kernel_passes_and_nan_does_not():
    def twin():
        time.sleep(0.02)
        return [torch.ones(3)]

    assert objection(lambda: [torch.ones(3)], twin, CPU) is None
    assert "disagrees" in objection(lambda: [torch.ones(3) * torch.nan], twin, CPU)


def test_a_named_backend_that_is_unavailable_is_an_error(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(InputError, match="needs a CUDA device"):
        ops.attend(*torch.randn(3, 2, 1, 8), Packing([2]), "triton")


@needs_gpu
def test_a_replayed_step_follows_its_inputs():
    packing, weight = Packing([5, 70], "cuda"), torch.randn(2, 96, device="cuda")

    def predict(x_t, t):
        q, k, v = (x_t @ weight).view(-1, 3, 1, 32).unbind(1)
        return ops.attend(q, k, v, packing, "triton")[:, 0, :2] + t[packing.set_of, None]

    replay = replayed(predict)
    for step in range(5):
        x_t, t = torch.randn(75, 2, device="cuda"), torch.full((2,), step, device="cuda")
        torch.testing.assert_close(replay(x_t, t), predict(x_t, t))
