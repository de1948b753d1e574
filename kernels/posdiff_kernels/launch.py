"""Starts a kernel on the device that holds its first argument."""

from collections.abc import Callable
from typing import Any

import torch

Launcher = Callable[..., None]


def launch_on_device(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **constants)
