"""Muon (Jordan et al., 2024) for matrices and convolutions, and AdamW for the rest.

    m = 0.95 m + g
    p -= lr (0.2 sqrt(longer side) orthogonalised(g + 0.95 m) + weight decay p)

That scale gives an update the size of AdamW's (Liu et al., 2025), so one rate serves both. torch's own Muon takes no
convolutions, and always works in bf16, which many CPUs only emulate.
"""

import math
from typing import Any

import torch
from torch import Tensor

from posdiff.nn.hardware import has_fast_bf16

_MOMENTUM = 0.95
_ADAM_BETAS, _ADAM_EPS = (0.9, 0.98), 1e-8
_ADAM_RMS = 0.2
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_LEAST_SIDE = 16  # thinner matrices are inputs and outputs, which AdamW suits better
_MOST_SIDE = 256  # the work grows with the square of the shorter side, so larger matrices go in blocks of rows


def orthogonalised(x: Tensor) -> Tensor:
    """The singular values brought near 1, by x = (a + b A + c A^2) x with A = x x^T."""
    if len(x) > x.shape[1]:
        return orthogonalised(x.T).T
    (a, b, c), dtype = _QUINTIC, x.dtype
    x = (x / x.norm().clamp(min=1e-20)).to(torch.bfloat16 if has_fast_bf16(x.device) else dtype)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(dtype)


class Muon(torch.optim.Optimizer):
    found_inf: Tensor | None = None  # 1 skips the step

    def __init__(self, parameters: Any, lr: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if self.found_inf:
            return
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = self._update(parameter.grad, self.state[parameter])
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])

    def _update(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        is_matrix = gradient.dim() > 1 and min(len(gradient), gradient[0].numel()) >= _LEAST_SIDE
        if not state:
            names = ["momentum"] if is_matrix else ["exp_avg", "exp_avg_sq"]
            state |= {"step": gradient.new_zeros(())} | {name: torch.zeros_like(gradient) for name in names}
        step = state["step"].add_(1)
        if is_matrix:
            ahead = gradient.add(state["momentum"].mul_(_MOMENTUM).add_(gradient), alpha=_MOMENTUM).flatten(1)
            blocks = ahead.chunk(math.ceil(min(ahead.shape) / _MOST_SIDE))
            scaled = [_ADAM_RMS * max(block.shape) ** 0.5 * orthogonalised(block) for block in blocks]
            return torch.cat(scaled).reshape(gradient.shape)
        first, second = _ADAM_BETAS
        mean = state["exp_avg"].lerp_(gradient, 1 - first) / (1 - first**step)
        square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - second) / (1 - second**step)
        return mean / (square.sqrt() + _ADAM_EPS)
