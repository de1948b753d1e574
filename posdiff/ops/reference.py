"""The PyTorch twin of each kernel, which is also the CPU path."""

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.packing import Packing

_SMALLEST_IN_BF16 = 64
_LARGEST_UNFUSED = 1024


def attend(q: Tensor, k: Tensor, v: Tensor, packing: Packing, skip: Tensor | None = None, gelu: bool = False) -> Tensor:
    """One dense call for each distinct size, with no padding and no mask."""
    if packing.by_size is None:
        out = packing.map_runs(_attend_dense, q, k, v)
    else:
        ordered, there, back = packing.by_size
        out = ordered.map_runs(_attend_dense, *(x.index_select(0, there) for x in (q, k, v))).index_select(0, back)
    return finish(out, skip, gelu)


def finish(out: Tensor, skip: Tensor | None, gelu: bool) -> Tensor:
    if skip is not None:
        out = out + skip
    return F.gelu(out) if gelu else out


def _attend_dense(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    if q.is_cuda:
        return _fused(q, k, v)
    # On the CPU, torch's fused attention is slow in bf16, and needs equal head sizes.
    size, dtype = q.shape[1], q.dtype
    if size <= _LARGEST_UNFUSED and (q.shape != v.shape or (dtype != torch.float32 and size >= _SMALLEST_IN_BF16)):
        return _unfused(q, k, v)
    with torch.autocast("cpu", enabled=False):
        wide = torch.promote_types(dtype, torch.float32)
        return _fused(q.to(wide), k.to(wide), v.to(wide)).to(dtype)


def _fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)


def _unfused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Several sets go head by head, since one batch over sets and heads would copy every operand."""
    looped = int(len(q) > 1)
    scale, unused = q.shape[3] ** -0.5, q.new_empty(())
    operands = zip(*(x.transpose(1, 2).unbind(looped) for x in (q, k, v)), strict=True)
    parts = [torch.baddbmm(unused, q, k.mT, beta=0, alpha=scale).softmax(2) @ v for q, k, v in operands]
    return torch.stack(parts, looped).transpose(1, 2)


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
