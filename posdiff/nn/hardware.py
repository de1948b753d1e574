"""What this machine is good at."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posdiff.core.cores import usable_cores
from posdiff.core.errors import InputError, first_line


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def chosen_device(device: torch.device | str | None) -> torch.device:
    try:
        return torch.empty(0, device=device or default_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device {device!r}: {first_line(error)}") from error


@cache
def _cpu_info() -> dict[str, str]:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{_cpu_info().get('model name', platform.machine())}, {usable_cores()} cores"


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is many times slower than fp32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_info().get("flags", "").split())


def full_precision(device: torch.device) -> torch.autocast:
    return torch.autocast("cpu" if device.type == "meta" else device.type, enabled=False)


def compute_dtype(device: torch.device) -> torch.dtype:
    """Of matrix products, here."""
    is_lowered = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_lowered else torch.float32


def bucketed(count: int, device: torch.device, per_doubling: int) -> int:
    """On a GPU, rounded up to one of a few sizes: cuDNN makes a plan for each new shape, and graphs a recording."""
    step = max(1, 2 ** (count - 1).bit_length() // (2 * per_doubling)) if device.type == "cuda" else 1
    return -(-count // step) * step


@contextmanager
def cudnn_settings() -> Iterator[None]:
    """Convolutions in fp32 are not TF32, which moves pieces. Attention is not cuDNN's, as its shapes keep changing."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    precision, attention = convolutions.fp32_precision, torch.backends.cuda.cudnn_sdp_enabled()
    convolutions.fp32_precision = "ieee"
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        convolutions.fp32_precision = precision
        torch.backends.cuda.enable_cudnn_sdp(attention)


def tune_process(keeps_memory: bool = True) -> None:
    """Process-wide settings for CPU speed, so for our own commands and never for a library user.

    Args:
        keeps_memory: whether glibc keeps freed blocks, which every step would otherwise fault in again. ZeRO 3 frees
            whole layers between small lasting blocks, and the holes would grow to twice the model's size.
    """
    np.finfo(np.float32), np.finfo(np.float64)  # older NumPy finds these once, and warns if denormals are flushed
    torch.set_flush_denormal(True)  # tiny probabilities otherwise take a slow path
    if sys.platform == "linux":
        trim_threshold, mmap_threshold = -1, -3
        with suppress(OSError, AttributeError):
            libc = ctypes.CDLL(None)
            libc.mallopt(mmap_threshold, 2**28 if keeps_memory else 2**20)
            libc.mallopt(trim_threshold, -1)  # never
