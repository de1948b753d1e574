"""Puts a kernel on trial against its twin, on the device where it is about to run."""

import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from posdiff.errors import first_line

Attempt = Callable[[], Sequence[Tensor]]

_TOLERANCE = {torch.float32: 5e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}  # of the largest value; fp32 may be TF32
_REPEATS = 10


def objection(kernel: Attempt, twin: Attempt, device: torch.device) -> str | None:
    """Why the kernel should not be used, if there is a reason."""
    expected = twin()
    try:
        for got, wanted in zip(kernel(), expected, strict=True):
            error = (got.float() - wanted.float()).abs().max() / wanted.abs().max()
            if not error <= _TOLERANCE[wanted.dtype]:
                return f"it disagrees with PyTorch by {error:.1e}"
        slowdown = _seconds(kernel, device) / _seconds(twin, device)
    except Exception as error:  # compilers and drivers raise many kinds
        return f"it failed: {first_line(error)}"
    return f"it takes {slowdown:.1f} times as long as PyTorch" if slowdown > 1 else None


def _seconds(attempt: Attempt, device: torch.device) -> float:
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        attempt()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times)
