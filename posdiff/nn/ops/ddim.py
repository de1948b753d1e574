"""One DDIM step (Song, Meng and Ermon, equation 12) for packed sets, each at a timestep of its own."""

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.ops.backends import SELF_TEST_SIZES, uses_triton
from posdiff.nn.ragged import Packing


def ddim_step(
    backend: Backend, x_t: Tensor, prediction: Tensor, alpha_bars: Tensor, t: Tensor, t_next: Tensor, set_of: Tensor,
    predicts_noise: bool, eta: float = 0.0, noise: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """x at `t_next`, where -1 is the clean end."""
    if uses_triton(backend, x_t.device, _self_test):
        from posdiff_kernels.ddim import ddim_step

        return ddim_step(x_t, prediction, alpha_bars, t, t_next, set_of, predicts_noise, eta, noise)
    # The step is linear in x_t, the prediction and the noise, so each set needs just three weights.
    now, later = alpha_bars[t], torch.where(t_next < 0, 1.0, alpha_bars[t_next])
    variance = eta**2 * (1 - later) / (1 - now) * (1 - now / later)
    signal, spread = now.sqrt(), (1 - now).sqrt()
    of_x_0, of_epsilon = later.sqrt(), (1 - later - variance).clamp(min=0).sqrt()
    if predicts_noise:
        weights = [of_x_0 / signal, of_epsilon - of_x_0 * spread / signal]
    else:
        weights = [of_epsilon / spread, of_x_0 - of_epsilon * signal / spread]
    of_x_t, of_prediction, sigma = torch.stack([*weights, variance.sqrt()]).index_select(1, set_of)[..., None]
    out = torch.addcmul(of_x_t * x_t, of_prediction, prediction)
    return out if noise is None else out.addcmul_(sigma, noise)


def _self_test(backend: Backend, device: torch.device) -> list[Tensor]:
    packing, generator = Packing(SELF_TEST_SIZES, device), torch.Generator().manual_seed(0)
    x_t, prediction, noise = torch.randn(3, packing.total, 2, generator=generator).to(device)
    t, alpha_bars = torch.arange(len(packing), device=device), torch.linspace(0.9, 0.1, len(packing), device=device)
    return [
        ddim_step(backend, x_t, prediction, alpha_bars, t, t - 1, packing.set_of, predicts_noise, 0.5, noise)
        for predicts_noise in (False, True)
    ]
