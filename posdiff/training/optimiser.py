"""The optimiser, its schedule, and the guard that skips a step that is not finite."""

from collections import defaultdict
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from posdiff.config.run import TrainConfig
from posdiff.training.adafactor import Adafactor
from posdiff.training.muon import Muon


def build_optimiser(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    """A torch optimiser: one named in DeepSpeed's config would be compiled on first use."""
    grouped = defaultdict(list)
    for name, parameter in model.named_parameters():
        peak = config.encoder_lr if config.encoder_lr and name.startswith("encoder.") else config.lr
        grouped[peak, config.weight_decay if parameter.dim() > 1 else 0.0].append(parameter)
    groups = [{"params": members, "peak": peak, "weight_decay": decay} for (peak, decay), members in grouped.items()]
    if config.optimiser == "adafactor":
        return Adafactor(groups, lr=config.lr)
    if config.optimiser == "muon":
        return Muon(groups, lr=config.lr)
    return torch.optim.AdamW(groups, lr=config.lr, betas=(0.9, 0.98), fused=True)


def lr_factor(step: int, config: TrainConfig) -> float:
    """For the step that follows `step` finished ones."""
    warmup = config.warmup * config.steps
    rising = (step + 1) / max(warmup, 1)
    falling = (config.steps - step) / max(config.steps - warmup, 1) if config.decay == "linear" else 1.0
    return min(rising, falling, 1.0)


class FiniteGuard:
    """Makes every rank skip a step if any rank's loss or gradient is not finite."""

    def __init__(self, optimiser: torch.optim.Optimizer, device: torch.device) -> None:
        self.bad = torch.zeros((), device=device)
        optimiser.register_step_pre_hook(self._before_step)

    def note(self, value: Tensor) -> None:
        self.bad = self.bad.maximum((~value.isfinite()).to(self.bad))

    def _before_step(self, optimiser: Any, *_: Any) -> None:
        parameters = [one for group in optimiser.param_groups for one in group["params"] if one.grad is not None]
        if not parameters:
            return
        self.note(nn.utils.get_total_norm([parameter.grad for parameter in parameters]))
        dist.all_reduce(self.bad, dist.ReduceOp.MAX)
        # The protocol of torch's gradient scaler: the optimiser skips, and the host never has to look.
        optimiser.found_inf = self.bad.to(parameters[0].device)
