"""One DDIM step for packed sets, each at a timestep of its own."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from posdiff_kernels import launch

_BLOCK = 512


@triton.jit(do_not_specialize=["count"])
def ddim_kernel(
    x_t: tl.tensor, prediction: tl.tensor, noise: tl.tensor, out: tl.tensor, alpha_bars: tl.tensor, t: tl.tensor,
    t_next: tl.tensor, set_of: tl.tensor, count: int, eta: float,
    DIMS: tl.constexpr, PREDICTS_NOISE: tl.constexpr, NOISY: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = at < count
    set_index = tl.load(set_of + at // DIMS, live, other=0)
    now, later = tl.load(t + set_index), tl.load(t_next + set_index)
    alpha_bar = tl.load(alpha_bars + now)
    next_alpha_bar = tl.load(alpha_bars + later, later >= 0, other=1.0)
    x, predicted = tl.load(x_t + at, live, other=0.0), tl.load(prediction + at, live, other=0.0)

    signal, spread = tl.sqrt(alpha_bar), tl.sqrt(1 - alpha_bar)
    if PREDICTS_NOISE:
        x_0, epsilon = (x - spread * predicted) / signal, predicted
    else:
        x_0, epsilon = predicted, (x - signal * predicted) / spread
    variance = eta * eta * (1 - next_alpha_bar) / (1 - alpha_bar) * (1 - alpha_bar / next_alpha_bar)
    x = tl.sqrt(next_alpha_bar) * x_0 + tl.sqrt(tl.maximum(1 - next_alpha_bar - variance, 0.0)) * epsilon
    if NOISY:
        x += tl.sqrt(variance) * tl.load(noise + at, live, other=0.0)
    tl.store(out + at, x, live)


def ddim_step(
    x_t: Tensor, prediction: Tensor, alpha_bars: Tensor, t: Tensor, t_next: Tensor, set_of: Tensor,
    predicts_noise: bool, eta: float = 0.0, noise: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """x at `t_next`, where -1 is the clean end. Positions are fp32 [total, dims]; timesteps are [sets]."""
    positions = [x_t, prediction, x_t if noise is None else noise]
    if any(x.shape != x_t.shape or x.dtype != torch.float32 for x in positions) or len(set_of) != len(x_t):
        raise ValueError("a DDIM step needs fp32 tensors of one shape, with a row for each element of the packing")
    out = x_t.new_empty(x_t.shape)
    launch.target.run(
        ddim_kernel, (triton.cdiv(x_t.numel(), _BLOCK),), *(x.contiguous() for x in positions), out, alpha_bars,
        t.contiguous(), t_next.contiguous(), set_of, x_t.numel(), float(eta),
        DIMS=x_t.shape[1], PREDICTS_NOISE=predicts_noise, NOISY=noise is not None, BLOCK=_BLOCK,
    )  # fmt: skip
    return out
