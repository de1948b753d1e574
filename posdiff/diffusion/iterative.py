"""Positional Diffusion."""

from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.diffusion.positional import Positional, PositionalConfig
from posdiff.diffusion.sampler import Predict, ddim, seeded_noise
from posdiff.diffusion.schedule import Target
from posdiff.io.console import tracked
from posdiff.nn.batch import SetBatch
from posdiff.nn.ragged import Packing
from posdiff.nn.replay import replayed

_PAIRS_AT_ONCE = 2**20  # bounds the memory of samples that run together


class DiffusionConfig(PositionalConfig):
    kind: Literal["diffusion"] = "diffusion"
    target: Target = setting("x_0", "What the denoiser predicts: clean positions, or the noise.")
    timestep_power: float = setting(
        1.0, "Training draws t = T * uniform ** power, so below 1 favours heavy noise.", gt=0
    )
    draws: int = setting(1, "Noisings of each set per training step.", ge=1)
    inference_ratio: int = setting(10, "The stride of DDIM. At `timesteps`, sampling is one step.", ge=1)
    skipped_timesteps: int = setting(0, "The noisiest timesteps, which sampling leaves out.", ge=0)
    eta: float = setting(0.0, "The noise that DDIM adds at each step.", ge=0, le=1)
    start: Literal["zero", "gaussian"] = setting("zero", "The positions that sampling starts from.")
    samples: int = setting(1, "Samples that vote. Those after the first start from Gaussian noise.", ge=1)

    solving = (*PositionalConfig.solving, "inference_ratio", "skipped_timesteps", "eta", "start", "samples")

    def build(self, parts: Parts) -> "Diffusion":
        return Diffusion(self, parts)


class Diffusion(Positional):
    settings: DiffusionConfig

    def training_pairs(self, x_0: Tensor, batch: SetBatch) -> list[tuple[Tensor, Tensor, Tensor]]:
        pairs, last = [], self.schedule.timesteps - 1
        for _ in range(self.settings.draws):
            share = torch.rand(len(batch.packing), device=batch.device) ** self.settings.timestep_power
            t, noise = (share * (last + 1)).long().clamp(max=last), torch.randn_like(x_0)
            x_t = self.schedule.add_noise(x_0, noise, t, batch.packing)
            pairs.append((x_t, t, x_0 if self.settings.target == "x_0" else noise))
        return pairs

    def paths(self, context: Any, batch: SetBatch) -> Tensor:
        config, sizes = self.settings, batch.packing.sizes
        draws = 1 + (len(self.schedule.visited(config.inference_ratio)) if config.eta else 0)
        noise = seeded_noise(batch.sets, self.space.dims, config.samples * draws).unflatten(0, (config.samples, draws))
        if config.start == "zero":
            noise[0, 0] = 0
        at_once = max(1, _PAIRS_AT_ONCE // sum(size**2 for size in sizes)) if self.denoiser.repeatable else 1
        known = self._pinned_positions(batch)
        return torch.cat([self._sample(context, batch.packing, part, known) for part in noise.split(at_once)])

    def _pinned_positions(self, batch: SetBatch) -> Tensor | None:
        """[total, dims], NaN where there is no pin. A denoiser with adjacency holds the pins itself."""
        if self.denoiser.has_adjacency or self.settings.target != "x_0" or not any(one.pins for one in batch.sets):
            return None
        slots = batch.packing.tensor([one.pins.get(at, (-1, 0))[0] for one in batch.sets for at in range(len(one))])
        return self.space.to_positions(batch.cells_of(slots), batch.extent).masked_fill(slots[:, None] < 0, torch.nan)

    def _sample(self, context: Any, packing: Packing, noise: Tensor, known: Tensor | None) -> Tensor:
        """Several samples as one packing. Each has a row of `noise`: its start, then a draw for each step."""
        config, samples = self.settings, len(noise)
        if samples > 1:
            packing = packing.repeated(samples)
            context = self.denoiser.repeated(context, packing)
        noise = packing.tensor(noise.transpose(0, 1).flatten(1, 2))
        predict: Predict = lambda x_t, t: self.denoiser(x_t, t, context)[-1]  # noqa: E731
        if self.denoiser.capturable(context):
            predict = replayed(predict, packing.device)
        if known is not None:
            predict = partial(_holding, predict, known.repeat(samples, 1))
        steps = ddim(
            predict, noise[0], self.schedule, packing, config.target,
            ratio=config.inference_ratio, skipped=config.skipped_timesteps,
            eta=config.eta, noises=noise[1:], backend=self.backend,
        )  # fmt: skip
        if max(packing.sizes) > LARGE_PUZZLE:
            steps = tracked(steps, "sampling", len(self.schedule.visited(config.inference_ratio)))
        return torch.stack([noise[0], *steps]).unflatten(1, (samples, -1)).transpose(0, 1)


def _holding(predict: Predict, known: Tensor, x_t: Tensor, t: Tensor) -> Tensor:
    """Pinned elements are drawn to their places, and the others see them there at the next step."""
    return predict(x_t, t).where(known.isnan(), known)
