"""Tuned weights as their difference from the pretrained ones, at four bits each.

    weight = pretrained + step * level,    with levels from -7 to 7, and one step for each row

Matrices that were not pretrained are kept in fp16, and everything else as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a method without weights needs no torch
    from torch import Tensor

_LEVELS, _STEPS = ":levels", ":steps"
_BITS, _TOP_LEVEL = 4, 7
_LEAST_STEP = 1e-12


def is_difference(weights: Mapping[str, Tensor]) -> bool:
    return any(name.endswith(_LEVELS) for name in weights)


def parameter_count(weights: Mapping[str, Tensor]) -> int:
    return sum(weights[name].numel() * (1 + name.endswith(_LEVELS)) for name in weights if not name.endswith(_STEPS))


def difference(weights: Mapping[str, Tensor], pretrained: Mapping[str, Tensor]) -> dict[str, Tensor]:
    stored = {}
    for name, weight in weights.items():
        if weight.dim() != 2 or not weight.is_floating_point():
            stored[name] = weight
        elif name not in pretrained or weight.shape[1] % 2:
            stored[name] = weight.half()
        else:
            change = weight - pretrained[name]
            steps = (change.abs().amax(1, keepdim=True) / _TOP_LEVEL).clamp(min=_LEAST_STEP)
            levels = ((change / steps).round() + _TOP_LEVEL).byte()
            stored |= {name + _LEVELS: levels[:, ::2] | levels[:, 1::2] << _BITS, name + _STEPS: steps}
    return stored


def restored(stored: Mapping[str, Tensor], pretrained: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A difference that fits none of `pretrained` comes out alone, for the caller's check of names and shapes."""
    weights = {name: tensor for name, tensor in stored.items() if not name.endswith((_LEVELS, _STEPS))}
    for name in (name.removesuffix(_LEVELS) for name in stored if name.endswith(_LEVELS)):
        pairs = stored[name + _LEVELS]
        levels = (pairs[..., None] >> pairs.new_tensor([0, _BITS])) % 2**_BITS
        change = stored[name + _STEPS] * (levels.flatten(1).float() - _TOP_LEVEL)
        fits = name in pretrained and pretrained[name].shape == change.shape
        weights[name] = pretrained[name] + change if fits else change
    return weights
