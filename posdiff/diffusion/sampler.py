"""DDIM as a plain function."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from posdiff import ops
from posdiff.diffusion.schedule import Schedule, Target
from posdiff.packing import Packing

Predict = Callable[[Tensor, Tensor], Tensor]


def ddim(
    predict: Predict,
    x: Tensor,
    schedule: Schedule,
    packing: Packing,
    target: Target,
    ratio: int,
    eta: float = 0.0,
    draw_noise: Callable[[], Tensor] | None = None,
    backend: ops.Backend = "auto",
) -> Iterator[Tensor]:
    """Yields the positions after each step from x_T = `x`; the last are the estimate of x_0."""
    alpha_bars = schedule.alpha_bars(x.device)
    for step in schedule.visited(ratio):
        t = torch.full((len(packing),), step, device=x.device)
        noise = None if eta == 0 else draw_noise() if draw_noise else torch.randn_like(x)
        arguments = (alpha_bars, t, (t - ratio).clamp(min=-1), packing.set_of, target == "noise", eta, noise)
        x = ops.ddim_step(backend, x, predict(x, t).float(), *arguments)
        yield x


def seeded_noise(packing: Packing, dims: int, seed: int) -> Callable[[], Tensor]:
    """Noise that depends on a set's size alone, so that its company in a batch cannot matter."""
    generators = {size: torch.Generator().manual_seed(seed) for size in set(packing.sizes)}

    def draw() -> Tensor:
        by_size = {size: torch.randn(size, dims, generator=generator) for size, generator in generators.items()}
        return packing.tensor(torch.cat([by_size[size] for size in packing.sizes]))

    return draw
