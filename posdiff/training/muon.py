"""Muon (Jordan et al., 2024) for matrices and convolutions, and AdamW for the rest.

    m = 0.95 m + g
    p -= lr (0.2 sqrt(longer side) orthogonalised(g + 0.95 m) + weight decay p)

That scale gives an update the size of AdamW's (Liu et al., 2025), so one rate serves both. torch's own Muon takes no
convolutions or fragments, launches 15 kernels a matrix, and always works in bf16, which many CPUs only emulate.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from posdiff.nn.hardware import has_fast_bf16
from posdiff.nn.replay import replayed
from posdiff.training.fragments import Fragment, gathered

_MOMENTUM = 0.95
_ADAM_EPS = 1e-8
_ADAM_RMS = 0.2
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_LEAST_SIDE = 16  # thinner matrices are inputs and outputs, which AdamW suits better
_MOST_SIDE = 256  # the work grows with the square of the shorter side, so larger matrices go in blocks of rows
_VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**25}  # bounds the memory of matrices that share their launches


def is_orthogonalised(shape: torch.Size) -> bool:
    return len(shape) > 1 and min(shape[0], shape[1:].numel()) >= _LEAST_SIDE


def orthogonalised(x: Tensor) -> Tensor:
    """Of [matrices, rows, cols]: the singular values brought near 1, by x = (a + b A + c A^2) x with A = x x^T."""
    if x.shape[1] > x.shape[2]:
        return orthogonalised(x.mT).mT
    (a, b, c), dtype = _QUINTIC, x.dtype
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)).to(torch.bfloat16 if has_fast_bf16(x.device) else dtype)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(dtype)


def scaled_updates(directions: Tensor) -> Tensor:
    blocks = directions.chunk(math.ceil(min(directions.shape[1:]) / _MOST_SIDE), 1)
    return torch.cat([_ADAM_RMS * max(block.shape[1:]) ** 0.5 * orthogonalised(block) for block in blocks], 1)


class Muon(torch.optim.Optimizer):
    """Matrices of one shape share their launches. Under ZeRO the momentum stays in fragments, and only the direction
    is gathered: every rank orthogonalises it, and keeps its own part.
    """

    found_inf: Tensor | None = None  # 1 skips the step

    def __init__(
        self, groups: Any, lr: float, betas: tuple[float, float], fragments: Sequence[Fragment], device: torch.device
    ) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0})
        self.betas, self.device, self.fragments = betas, device, {one.values: one for one in fragments}
        self._replays: dict[torch.Size, Callable[[Tensor], Tensor]] = {}  # of `scaled_updates`, by shape

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if self.found_inf:
            return
        matrices = []
        for group in self.param_groups:
            stepped = [one for one in group["params"] if one.grad is not None]
            if vectors := [one for one in stepped if not is_orthogonalised(self.fragments[one].shape)]:
                self._adamw(vectors, group["lr"], group["weight_decay"])
            matrices += [(one, group) for one in stepped if is_orthogonalised(self.fragments[one].shape)]
        if not matrices:
            return
        self._look_ahead([one for one, _ in matrices])
        torch._foreach_mul_(
            [one for one, _ in matrices], [1 - group["lr"] * group["weight_decay"] for _, group in matrices]
        )
        by_shape = defaultdict(list)
        for parameter, group in matrices:
            by_shape[self.fragments[parameter].shape, group["lr"]].append(parameter)
        for (shape, lr), alike in by_shape.items():
            at_once = max(1, _VALUES_AT_ONCE[self.device.type] // shape.numel())
            for first in range(0, len(alike), at_once):
                self._descend(alike[first : first + at_once], lr)

    def _state(self, parameters: list[Any], name: str) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = parameter.new_zeros(()) if name == "step" else torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _look_ahead(self, parameters: list[Any]) -> None:
        """Each gradient becomes g + 0.95 m."""
        gradients, momenta = [one.grad for one in parameters], self._state(parameters, "momentum")
        torch._foreach_add_(self._state(parameters, "step"), 1)
        torch._foreach_mul_(momenta, _MOMENTUM)
        torch._foreach_add_(momenta, gradients)
        torch._foreach_add_(gradients, momenta, alpha=_MOMENTUM)

    def _descend(self, parameters: list[Any], lr: float) -> None:
        fragments = [self.fragments[one] for one in parameters]
        directions = map(Fragment.holding, fragments, (one.grad for one in parameters))
        ahead = torch.stack(gathered(list(directions), self.device)).flatten(2)
        if ahead.shape not in self._replays:
            self._replays[ahead.shape] = replayed(scaled_updates, self.device)
        updates = self._replays[ahead.shape](ahead)
        wholes = updates.reshape(-1, *fragments[0].shape).unbind()
        parts = [one.cut_from(whole).to(one.values.device) for one, whole in zip(fragments, wholes, strict=True)]
        torch._foreach_sub_(parameters, parts, alpha=lr)

    def _adamw(self, parameters: list[Any], lr: float, weight_decay: float) -> None:
        means, squares, steps = (self._state(parameters, name) for name in ("exp_avg", "exp_avg_sq", "step"))
        adamw(
            parameters, [one.grad for one in parameters], means, squares, [], steps, fused=True, amsgrad=False,
            beta1=self.betas[0], beta2=self.betas[1], lr=lr, weight_decay=weight_decay, eps=_ADAM_EPS, maximize=False,
        )  # fmt: skip
