import time

import pytest
import torch

from posdiff import InputError
from posdiff.nn import ops
from posdiff.nn.hardware import default_device
from posdiff.nn.ops import attention, backends, ddim, norm, slot_head
from posdiff.nn.ragged import Packing
from posdiff.nn.replay import replayed
from posdiff.puzzle.seams import candidates, sinkhorn

DEVICE = default_device()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def trial_with(kernel):
    return lambda backend, device: [kernel() if backend == "triton" else torch.ones(3)]


def broken():
    raise RuntimeError("out of shared memory")


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda: torch.ones(3) * 1.1, "disagrees"),
        (lambda: torch.ones(3) * torch.nan, "disagrees"),
        (broken, "shared memory"),
    ],
)
def test_auto_drops_a_kernel_with_one_warning(kernel, reason):
    self_test = trial_with(kernel)
    with pytest.warns(UserWarning, match=reason) as warned:
        assert [backends.agrees_with_twin(self_test, DEVICE) for _ in range(2)] == [False, False]
    assert len(warned) == 1


def test_auto_keeps_a_right_kernel_however_slow():
    assert backends.agrees_with_twin(trial_with(lambda: time.sleep(0.2) or torch.ones(3)), DEVICE)


@pytest.mark.parametrize(
    ("module", "form"),
    [
        (attention, (torch.float32, 2, 32, 32, True, True)),
        (candidates, (16,)),
        (sinkhorn, (16,)),
        (ddim, ()),
        (norm, (48, torch.float32, torch.float32, True)),
        (slot_head, (16, True, True, True)),
    ],
)
def test_every_kernel_passes_its_own_trial(module, form):
    assert backends.agrees_with_twin(module._self_test, DEVICE, *form)


def test_a_named_backend_that_is_unavailable_is_an_error(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(InputError, match="needs a CUDA device"):
        ops.attend(*torch.randn(3, 2, 1, 8), Packing([2]), "triton")


@needs_gpu
def test_a_replayed_step_follows_its_inputs():
    packing, weight = Packing([5, 70], DEVICE), torch.randn(2, 96, device="cuda")

    def predict(x_t, t):
        q, k, v = (x_t @ weight).view(-1, 3, 1, 32).unbind(1)
        return ops.attend(q, k, v, packing, "triton")[:, 0, :2] + t[packing.set_of, None]

    for step in range(10):
        if step % 5 == 0:
            replay = replayed(predict, weight.device)  # the second takes over the first one's memory
        x_t, t = torch.randn(75, 2, device="cuda"), torch.full((2,), step, device="cuda")
        torch.testing.assert_close(replay(x_t, t), predict(x_t, t))
