"""Floating-point operations: those of a training step, and the most that a device can do."""

import time
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from posdiff.nn.hardware import device_name
from posdiff.nn.ops.backends import twins_only

_aten = torch.ops.aten
_FORMULAS = flop_registry | {
    _aten._scaled_dot_product_flash_attention_for_cpu: flop_registry[_aten._scaled_dot_product_flash_attention]
}
_WITH_BACKWARD = 3
# Dense bf16, from NVIDIA's data sheets. The first name that fits counts.
PEAK_FLOPS = {
    "H100 PCIe": 756e12, "H100 NVL": 835e12, "H100": 989e12, "H200 NVL": 835e12, "H200": 989e12, "A100": 312e12,
    "B200": 2250e12, "L40S": 362e12,
}  # fmt: skip
_TIMED_SIDE = {"cpu": 768, "cuda": 4096}


class TrainingFlops(TorchDispatchMode):
    """Counts the matrix products of a forward pass, by torch's formulas, with those of the backward pass to come.

    torch's FlopCounterMode would have to run that pass to tell what is frozen.
    """

    total = 0

    def __enter__(self) -> "TrainingFlops":
        self._token = twins_only.set(True)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        twins_only.reset(self._token)
        super().__exit__(*error)

    def __torch_dispatch__(self, operation: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = operation(*arguments, **(options or {}))
        if formula := _FORMULAS.get(operation.overloadpacket):
            passes = _WITH_BACKWARD if torch.is_grad_enabled() else 1
            self.total += passes * formula(*arguments, **(options or {}), out_val=result)
        return result


@cache
def peak_flops(device: torch.device, bf16: bool) -> float:
    """A second. Where no data sheet is known, it is the rate of a large matrix product."""
    if bf16 and (known := [peak for name, peak in PEAK_FLOPS.items() if name in device_name(device)]):
        return known[0]
    side = _TIMED_SIDE[device.type]
    matrix, seconds = torch.ones(side, side, device=device, dtype=torch.bfloat16 if bf16 else torch.float32), []
    for _ in range(4):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    return 2 * side**3 / min(seconds)
