"""The least-squares layout of pieces that springs tie to each other and to fixed points."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from posdiff.denoiser.seam.matching import take
from posdiff.packing import Packing

DIRECT_LIMIT = 600  # pieces; beyond it the N x N system is never formed
_MAX_ITERATIONS = 400
_TOLERANCE = 1e-3  # cells


def settle(others: Tensor, stiffness: Tensor, load: Tensor, pull: Tensor, start: Tensor, packing: Packing) -> Tensor:
    """Solves (Laplacian + diag(pull)) x = load for each axis, in fp64 as fp32 is too coarse at 400 pieces.

    Piece i has a spring of stiffness[i, m] to piece others[i, m]. `load`, `pull` and the first guess
    `start` are [total, 2].
    """
    return _Settle.apply(others, stiffness.double(), load.double(), pull.double(), start.double(), packing).float()


class _Settle(torch.autograd.Function):
    """The system is symmetric, so its gradient is one more solve of it, and never an N x N matrix."""

    @staticmethod
    def forward(
        ctx: Any, others: Tensor, stiffness: Tensor, load: Tensor, pull: Tensor, start: Tensor, packing: Packing
    ) -> Tensor:
        if max(packing.sizes) <= DIRECT_LIMIT:
            ctx.solve = _factorised(others, stiffness, pull, packing)
        else:
            ctx.solve = lambda load, start: _conjugate_gradients(others, stiffness, load, pull, start, packing)
        x = ctx.solve(load, start)
        ctx.save_for_backward(others, x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        others, x = ctx.saved_tensors
        adjoint = ctx.solve(gradient, torch.zeros_like(x))
        of_stiffness = -((take(adjoint, others) - adjoint[:, None]) * (take(x, others) - x[:, None])).sum(2)
        return None, of_stiffness, adjoint, -adjoint * x, None, None


def _factorised(
    others: Tensor, stiffness: Tensor, pull: Tensor, packing: Packing
) -> Callable[[Tensor, Tensor], Tensor]:
    """Cholesky, and not LU: MKL's batched LU can hang once the thread count has been set."""
    lengths, factors = [run.sets * run.size for run in packing.runs], []
    parts = (tensor.split(lengths) for tensor in (others - packing.start_of[:, None], stiffness, pull))
    for run, own_others, own_stiffness, own_pull in zip(packing.runs, *parts, strict=True):
        links = stiffness.new_zeros(len(own_others), run.size).scatter_add_(1, own_others, own_stiffness)
        links = links.unflatten(0, run)
        links = links + links.mT
        system = torch.diag_embed(links.sum(2)[:, None] + own_pull.unflatten(0, run).mT) - links[:, None]
        factors.append(torch.linalg.cholesky_ex(system).L)

    def solve(load: Tensor, _: Tensor) -> Tensor:
        loads = (
            own.unflatten(0, run).mT[..., None] for own, run in zip(load.split(lengths), packing.runs, strict=True)
        )
        return torch.cat([x[..., 0].mT.flatten(0, 1) for x in map(torch.cholesky_solve, loads, factors)])

    return solve


def _conjugate_gradients(
    others: Tensor, stiffness: Tensor, load: Tensor, pull: Tensor, x: Tensor, packing: Packing
) -> Tensor:
    own, place = (stiffness > 1e-5).nonzero().unbind(1)  # nearly all springs are slack
    rows, cols = torch.cat([own, others[own, place]]), torch.cat([others[own, place], own])
    links = stiffness[own, place].repeat(2)[:, None]
    diagonal = pull.index_add(0, rows, links.expand(-1, 2))

    def apply(vector: Tensor) -> Tensor:
        return (diagonal * vector).index_add_(0, rows, links * vector.index_select(0, cols), alpha=-1)

    def ratio(above: Tensor, below: Tensor) -> Tensor:
        return (above / below.clamp(min=1e-300)).index_select(0, packing.set_of)

    residual = load - apply(x)
    direction = residual / diagonal
    energy = packing.sum(residual * direction)
    for _ in range(_MAX_ITERATIONS):
        pushed = apply(direction)
        length = ratio(energy, packing.sum(direction * pushed))
        x, residual = x + length * direction, residual - length * pushed
        if (length * direction).abs().max() < _TOLERANCE:
            break
        previous, energy = energy, packing.sum(residual**2 / diagonal)
        direction = residual / diagonal + ratio(energy, previous) * direction
    return x
