"""The optimiser and its schedule."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from posdiff.config.run import TrainConfig
from posdiff.training.adafactor import Adafactor
from posdiff.training.fragments import Fragment
from posdiff.training.muon import Muon, is_orthogonalised


def parameter_groups(shapes: Mapping[str, torch.Size], config: TrainConfig) -> dict[tuple[float, float], list[str]]:
    """The names, by their peak rate and weight decay."""
    groups = defaultdict(list)
    for name, shape in shapes.items():
        peak = config.encoder_lr if config.encoder_lr and name.startswith("encoder.") else config.lr
        groups[peak * width_factor(shape, config), config.weight_decay if len(shape) > 1 else 0.0].append(name)
    return groups


def build_optimiser(
    weights: Mapping[str, Fragment], config: TrainConfig, device: torch.device
) -> torch.optim.Optimizer:
    """A torch optimiser: one named in DeepSpeed's config would be compiled on first use."""
    groups = [
        {"params": [weights[name].values for name in names], "peak": peak, "weight_decay": decay}
        for (peak, decay), names in parameter_groups({name: one.shape for name, one in weights.items()}, config).items()
    ]
    if config.optimiser == "adafactor":
        return Adafactor(groups, lr=config.lr)
    if config.optimiser == "muon":
        return Muon(groups, config.lr, config.betas, list(weights.values()), device)
    return torch.optim.AdamW(groups, lr=config.lr, betas=config.betas, fused=True)


class OverFragments(torch.optim.Optimizer):
    """What ZeRO steps. It hands over flat buffers, and `inner` updates the fragment of each parameter within them."""

    inner: torch.optim.Optimizer

    def __init__(self, groups: list[list[Tensor]]) -> None:
        super().__init__([{"params": group} for group in groups], {"lr": 0.0})
        self.within: dict[Tensor, list[tuple[Tensor, int]]] = defaultdict(list)  # by buffer: each view, and its offset

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for flat in (flat for group in self.param_groups for flat in group["params"]):
            for view, offset in self.within[flat]:
                view.grad = flat.grad[offset : offset + len(view)]
        self.inner.step()
        self.inner.zero_grad()


def width_factor(shape: torch.Size, config: TrainConfig) -> float:
    """Keeps an update's spectral norm, and so its effect on the activations, the same at any width (Yang et al., 2023).

    That norm grows as fan-in for Adam's updates, which are of low rank, and as its square root for Muon's.
    """
    if config.lr_width is None or len(shape) < 2:
        return 1.0
    ratio = min(1.0, config.lr_width / shape[1:].numel())
    return ratio**0.5 if config.optimiser == "muon" and is_orthogonalised(shape) else ratio


def lr_factor(step: int, config: TrainConfig) -> float:
    """For the step that follows `step` finished ones."""
    warmup = config.warmup * config.steps if config.warmup_steps is None else config.warmup_steps
    falling_steps = config.decay_share * config.steps if config.decay == "wsd" else config.steps - warmup
    left = min((config.steps - step) / max(falling_steps, 1), 1.0)
    height = {"cosine": (1 - math.cos(math.pi * left)) / 2, "none": 1.0}.get(config.decay, left)
    return min((step + 1) / max(warmup, 1), config.final_lr_share + (1 - config.final_lr_share) * height)
