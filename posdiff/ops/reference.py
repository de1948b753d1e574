"""The PyTorch twin of each kernel, which is also the CPU path."""

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.packing import Packing


def attend(q: Tensor, k: Tensor, v: Tensor, packing: Packing, skip: Tensor | None = None, gelu: bool = False) -> Tensor:
    """One dense call for each distinct size, with no padding and no mask."""
    if packing.by_size is None:
        out = packing.map_runs(_attend_dense, q, k, v)
    else:
        ordered, there, back = packing.by_size
        out = ordered.map_runs(_attend_dense, *(x.index_select(0, there) for x in (q, k, v))).index_select(0, back)
    if skip is not None:
        out = out + skip
    return F.gelu(out) if gelu else out


def _attend_dense(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if q.shape == v.shape or q.is_cuda:
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2)
    # The CPU's fused attention needs equal head sizes, and its fallback is slower than this.
    return (((q @ k.mT).mul_(q.shape[-1] ** -0.5)).softmax(-1) @ v).transpose(1, 2)


def ddim_step(
    x_t: Tensor, prediction: Tensor, alpha_bars: Tensor, t: Tensor, t_next: Tensor, set_of: Tensor,
    predicts_noise: bool, eta: float = 0.0, noise: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The step is linear in x_t, the prediction and the noise, so each set needs just three weights."""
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
