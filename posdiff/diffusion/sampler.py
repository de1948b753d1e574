"""DDIM as a plain function."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.core.sets import ElementSet
from posdiff.diffusion.schedule import Schedule, Target
from posdiff.nn import ops
from posdiff.nn.ragged import Packing

Predict = Callable[[Tensor, Tensor], Tensor]


def ddim(
    predict: Predict,
    x: Tensor,
    schedule: Schedule,
    packing: Packing,
    target: Target,
    ratio: int,
    eta: float = 0.0,
    noises: Tensor | None = None,
    backend: Backend = "auto",
    skipped: int = 0,
) -> Iterator[Tensor]:
    """DDIM (Song, Meng and Ermon, equation 12), from x_T = `x`. The last positions yielded are the estimate of x_0.

    With `eta`, each step adds its row of `noises`, or else fresh noise.
    """
    alpha_bars = schedule.alpha_bars(x.device)
    timesteps = packing.tensor([[step] * len(packing) for step in (*schedule.visited(ratio, skipped), -1)])
    for index, (t, t_next) in enumerate(pairwise(timesteps)):
        noise = None if eta == 0 else torch.randn_like(x) if noises is None else noises[index]
        prediction = predict(x, t).float()
        x = ops.ddim_step(backend, x, prediction, alpha_bars, t, t_next, packing.set_of, target == "noise", eta, noise)
        yield x


def seeded_noise(sets: Sequence[ElementSet], dims: int, draws: int) -> Tensor:
    """[draws, total, dims] on the host. It follows from a set's size and seed, so its company cannot matter."""
    noises = {}
    for size, seed in {(len(one), one.seed) for one in sets}:
        generator = torch.Generator().manual_seed(seed)
        noises[size, seed] = torch.stack([torch.randn(size, dims, generator=generator) for _ in range(draws)])
    return torch.cat([noises[len(one), one.seed] for one in sets], 1)
