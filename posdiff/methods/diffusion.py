"""Positional Diffusion."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from posdiff import ops
from posdiff.denoiser.base import DenoiserConfig
from posdiff.diffusion.replay import replayed
from posdiff.diffusion.sampler import Predict, ddim, seeded_noise
from posdiff.diffusion.schedule import Target
from posdiff.encoders.base import Encoder
from posdiff.methods.positional import Positional, PositionalConfig
from posdiff.sets import SetBatch


class DiffusionConfig(PositionalConfig):
    kind: Literal["diffusion"] = "diffusion"
    target: Target = "x_0"
    timestep_power: float = Field(1.0, gt=0)  # t = T * uniform ** power: below 1 favours heavy noise
    draws: int = Field(1, ge=1)  # noisings of each set per training step
    inference_ratio: int = Field(10, ge=1)
    eta: float = Field(0.0, ge=0, le=1)
    start: Literal["zero", "gaussian"] = "zero"
    samples: int = Field(1, ge=1)  # those after the first always start from Gaussian noise

    def build(self, encoder: Encoder, denoiser: DenoiserConfig | None, dims: int, backend: ops.Backend) -> "Diffusion":
        return Diffusion(self, encoder, denoiser, dims, backend)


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

    def paths(self, context: Any, batch: SetBatch) -> list[list[Tensor]]:
        config, packing = self.settings, batch.packing
        predict: Predict = lambda x_t, t: self.denoiser(x_t, t, context)[-1]  # noqa: E731
        if self.denoiser.capturable and self.backend != "pyg" and batch.device.type == "cuda":
            predict = replayed(predict)
        draw_noise = seeded_noise(packing, self.space.dims, seed=0)
        paths = []
        for sample in range(config.samples):
            x = draw_noise() * (sample > 0 or config.start == "gaussian")
            settings = (config.target, config.inference_ratio, config.eta, draw_noise, self.backend)
            paths.append([x, *ddim(predict, x, self.schedule, packing, *settings)])
        return paths
