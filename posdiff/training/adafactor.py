"""Adafactor (Shazeer and Stern, 2018, algorithms 4 to 6) that never reads a tensor on the host.

torch's and transformers' wait for the GPU twice a tensor, which is hundreds of times a step.

    beta = 1 - step^-0.8
    rows, cols = beta (rows, cols) + (1 - beta) (row and column means of g^2 + 1e-30)
    u = g / sqrt(rows cols / mean(rows))
    p -= min(lr, step^-0.5) max(0.001, rms(p)) u / max(1, rms(u))

The last two axes of a tensor are its rows and columns, and each number of a vector is a matrix of one. Matrices of one
shape are updated together. The results are those of transformers' Adafactor, but that weight decay is
decoupled from the size of the step; the state is laid out as torch's.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from posdiff.nn.ragged import Packing

_DECAY = -0.8
_LEAST_SCALE = 1e-3
_LEAST_SQUARE = 1e-30


class Adafactor(torch.optim.Optimizer):
    found_inf: Tensor | None = None  # 1 skips the step, as it does in torch's fused optimisers

    def __init__(self, parameters: Any, lr: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": 0.0})
        self._packings: dict[tuple[int, ...], Packing] = {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape[-2:] if parameter.dim() > 1 else ()].append(parameter)
            if by_shape:
                self._step_group(list(by_shape.values()), group["lr"], group["weight_decay"])

    def _step_group(self, families: list[list[Tensor]], lr: float, weight_decay: float) -> None:
        parameters, counts = [one for family in families for one in family], list(map(len, families))
        device = parameters[0].device
        taken = torch.ones((), dtype=torch.bool, device=device) if self.found_inf is None else self.found_inf == 0
        counters = [self._state_of(parameter)["step"] for parameter in parameters]
        steps = torch.stack(counters) + taken
        torch._foreach_copy_(counters, steps.unbind())

        news = (steps**_DECAY).where(taken, 0).split(counts)
        updates = [self._directions(family, new, taken) for family, new in zip(families, news, strict=True)]
        each = [part for family, update in zip(families, updates, strict=True) for part in _unstacked(update, family)]
        roots = self._packing(parameters, 1).table(np.sqrt).float()
        scale, size = (torch.stack(torch._foreach_norm(tensors)) / roots for tensors in (parameters, each))
        rates = steps.rsqrt().clamp(max=lr) * scale.clamp(min=_LEAST_SCALE) / size.clamp(min=1)
        for family, update, rate in zip(families, updates, rates.split(counts), strict=True):
            update.mul_(self._per_matrix(rate, family, update))
        if weight_decay:
            torch._foreach_mul_(parameters, 1 - lr * weight_decay * taken)
        torch._foreach_sub_(parameters, each)

    def _directions(self, family: list[Tensor], news: Tensor, taken: Tensor) -> Tensor:
        """u as [matrices, rows, cols]. `news` is 1 - beta, for each of the family's tensors."""
        factored = family[0].dim() > 1
        shape = family[0].shape[-2:] if factored else (1, 1)
        gradients = _stacked([parameter.grad for parameter in family], shape).where(taken, 0)
        squares, news = gradients.square().add_(_LEAST_SQUARE), self._per_matrix(news, family, gradients)
        if not factored:
            return self._averaged(family, "variance", squares, news).rsqrt_().mul_(gradients)
        rows = self._averaged(family, "row_var", squares.mean(2, keepdim=True), news)
        cols = self._averaged(family, "col_var", squares.mean(1, keepdim=True), news)
        # Each factor alone, as their product can be too small for fp32.
        return (gradients * cols.rsqrt_()).mul_(rows.mean(1, keepdim=True).sqrt_()).mul_(rows.rsqrt_())

    def _averaged(self, family: list[Tensor], key: str, latest: Tensor, news: Tensor) -> Tensor:
        kept = [self.state[parameter][key] for parameter in family]
        averages = _stacked(kept, latest.shape[1:]).lerp_(latest, news)
        if len(kept) > 1:
            torch._foreach_copy_(kept, _unstacked(averages, kept))
        return averages.clamp(min=_LEAST_SQUARE)  # zero if every step so far was skipped

    def _per_matrix(self, per_tensor: Tensor, family: list[Tensor], stacked: Tensor) -> Tensor:
        if len(family) > 1:
            per_tensor = per_tensor.index_select(0, self._packing(family, stacked[0].numel()).set_of)
        return per_tensor[:, None, None]

    def _packing(self, tensors: list[Tensor], unit: int) -> Packing:
        sizes = tuple(tensor.numel() // unit for tensor in tensors)
        if sizes not in self._packings:
            self._packings[sizes] = Packing(sizes, tensors[0].device)
        return self._packings[sizes]

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            shapes: dict[str, Any] = {"variance": parameter.shape}
            if parameter.dim() > 1:
                shapes = {"row_var": parameter[..., :1].shape, "col_var": parameter[..., :1, :].shape}
            state |= {key: parameter.new_zeros(shape) for key, shape in (shapes | {"step": ()}).items()}
        return state


def _stacked(tensors: list[Any], shape: Any) -> Tensor:
    """A view if there is only one tensor."""
    parts = [tensor.reshape(-1, *shape) for tensor in tensors]
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def _unstacked(stacked: Tensor, like: list[Tensor]) -> list[Tensor]:
    parts = stacked.flatten().split([tensor.numel() for tensor in like])
    return [part.view_as(tensor) for part, tensor in zip(parts, like, strict=True)]
