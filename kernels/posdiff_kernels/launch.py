"""Where kernels go: to the device that holds their first argument, unless offline.py has put its compiler here."""

from typing import Any

import torch


class Device:
    def capability(self, tensor: torch.Tensor) -> int:
        major, minor = torch.cuda.get_device_capability(tensor.device) if tensor.is_cuda else (8, 0)
        return 10 * major + minor

    def run(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, **constants)


target = Device()
