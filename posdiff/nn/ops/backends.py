"""Whether an operation goes to its Triton kernel. The choice follows from results and never from a clock,
so that every rank, and a resumed run, makes the same one."""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError, first_line

# (backend, device, *form) -> an operation's results and gradients on fixed inputs
SelfTest = Callable[..., Sequence[Tensor]]

SELF_TEST_SIZES = (5, 1, 20, 70)
_TOLERANCE = {torch.float32: 5e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}  # of the largest value; fp32 may be TF32

twins_only = ContextVar("twins_only", default=False)  # while operations are counted, which sees only torch's own


def uses_triton(backend: Backend, device: torch.device, self_test: SelfTest, *form: Hashable) -> bool:
    """`form` is whatever else selects the code that the kernel compiles to."""
    if backend == "auto":
        return device.type == "cuda" and not twins_only.get() and agrees_with_twin(self_test, device, *form)
    if backend == "triton" and find_spec("triton") is None:
        raise InputError("the backend 'triton' needs Triton, which is not installed; use 'auto'")
    if backend == "triton" and device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"the backend 'triton' needs a CUDA device, and this runs on the {device.type}; use 'auto'")
    return backend == "triton" and not twins_only.get()


@cache
def agrees_with_twin(self_test: SelfTest, device: torch.device, *form: Hashable) -> bool:
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        reason = _objection(self_test, device, form)
    if reason:
        name = self_test.__module__.rpartition(".")[2]
        warnings.warn(f"not using the Triton {name} kernel on {device}, because {reason}", stacklevel=2)
    return reason is None


def _objection(self_test: SelfTest, device: torch.device, form: Sequence[Hashable]) -> str | None:
    expected = self_test("torch", device, *form)
    try:
        for got, wanted in zip(self_test("triton", device, *form), expected, strict=True):
            error = float((got.detach().float() - wanted.detach().float()).abs().max() / wanted.detach().abs().max())
            if not error <= _TOLERANCE.get(wanted.dtype, 0):
                return f"it disagrees with PyTorch by {error:.1e}"
    except torch.OutOfMemoryError:  # says nothing of the kernel, and would differ from rank to rank
        raise
    except Exception as error:  # compilers and drivers raise many kinds
        return f"it failed: {first_line(error)}"
    return None


def with_gradients(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """For a self-test: the results, and the gradients of a fixed random sum of them."""
    generator = torch.Generator().manual_seed(1)
    upstream = [torch.randn(result.shape, generator=generator).to(result) for result in results]
    return [*results, *torch.autograd.grad(results, inputs, upstream)]
