"""The linear noise schedule and the forward process."""

from functools import cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from posdiff.nn.ragged import Packing

Target = Literal["x_0", "noise"]

FIRST_BETA, LAST_BETA = 1e-4, 0.02


class Schedule(NamedTuple):
    """Not a module with buffers, so that no mixed-precision engine can round it."""

    timesteps: int

    def alpha_bars(self, device: torch.device) -> Tensor:
        return _alpha_bars(self.timesteps, device)

    def level(self, t: Tensor, packing: Packing) -> Tensor:
        """[total, 1]: alpha-bar for each element, from one timestep per set."""
        return self.alpha_bars(t.device)[t][packing.set_of, None]

    def add_noise(self, x_0: Tensor, noise: Tensor, t: Tensor, packing: Packing) -> Tensor:
        alpha_bar = self.level(t, packing)
        return alpha_bar.sqrt() * x_0 + (1 - alpha_bar).sqrt() * noise

    def visited(self, ratio: int, skipped: int = 0) -> range:
        """The timesteps of a sampler that takes every `ratio`-th, from the noisiest but `skipped` down."""
        return range(max(self.timesteps - 1 - skipped, 0), -1, -ratio)


@cache
def _alpha_bars(timesteps: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        betas = torch.linspace(FIRST_BETA, LAST_BETA, timesteps, dtype=torch.float64)
        return (1 - betas).cumprod(0).float().to(device)
