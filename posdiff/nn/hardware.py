"""What this machine is good at."""

import ctypes
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import torch

from posdiff.core.errors import InputError, first_line


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def chosen_device(device: torch.device | str | None) -> torch.device:
    try:
        return torch.empty(0, device=device or default_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device {device!r}: {first_line(error)}") from error


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def tune_process() -> None:
    """Process-wide settings for CPU speed, so for our own commands and never for a library user."""
    np.finfo(np.float32), np.finfo(np.float64)  # older NumPy finds these once, and warns if denormals are flushed
    torch.set_flush_denormal(True)  # tiny probabilities otherwise take a slow path
    if sys.platform == "linux":
        # glibc hands large blocks back at once, and then every step faults its pages in again.
        trim_threshold, mmap_threshold = -1, -3
        with suppress(OSError, AttributeError):
            libc = ctypes.CDLL(None)
            libc.mallopt(mmap_threshold, 256 * 2**20)
            libc.mallopt(trim_threshold, -1)  # never
