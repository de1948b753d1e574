"""The least-squares layout of pieces that springs tie to each other and to fixed points."""

from collections.abc import Callable
from functools import cached_property
from operator import call
from typing import Any

import torch
from torch import Tensor

from posdiff.core.limits import LARGE_PUZZLE
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.sides import take

DIRECT_LIMIT = LARGE_PUZZLE
_MOST_ENTRIES = 2**22  # of the padded systems that are factorised together
_MAX_ITERATIONS = 400
_ITERATIONS_PER_LOOK = 16  # on a GPU, where the host must wait to learn whether they have converged
_TOLERANCE = 1e-3  # cells
_SLACK = 1e-5

Solve = Callable[[Tensor, Tensor], Tensor]  # (load, first guess) -> layout


class Springs:
    """Spring m of piece i ties it to piece others[i, m]."""

    def __init__(self, others: Tensor, packing: Packing) -> None:
        self.others, self.packing = others, packing
        self.direct = max(packing.sizes) <= DIRECT_LIMIT

    def settle(self, stiffness: Tensor, load: Tensor, pull: Tensor, start: Tensor) -> Tensor:
        """Solves (Laplacian(stiffness) + diag(pull)) x = load for each axis. The last three are [total, 2]."""
        return _Settle.apply(self, stiffness, load, pull, start)

    def system(self, stiffness: Tensor, pull: Tensor) -> Solve:
        """In fp64, as fp32 is too coarse at 400 pieces."""
        if not self.direct:
            return _iterative(self.others, stiffness, pull, self.packing)
        totals = [group.total for group, _ in self._groups]
        solves = list(map(_factorised, self._groups, stiffness.split(totals), pull.split(totals)))
        if len(solves) == 1:
            return solves[0]
        return lambda load, start: torch.cat(list(map(call, solves, load.split(totals), start.split(totals))))

    @cached_property
    def _groups(self) -> list[tuple[Packing, Tensor]]:
        """Sets that are padded to one size, and where each of their springs lies in those matrices."""
        groups: list[list[int]] = [[]]
        for size in self.packing.sizes:
            if groups[-1] and (len(groups[-1]) + 1) * max(size, *groups[-1]) ** 2 > _MOST_ENTRIES:
                groups.append([])
            groups[-1].append(size)
        packings = [Packing(sizes, self.packing.device) for sizes in groups]
        columns = (self.others - self.packing.start_of[:, None]).split([group.total for group in packings])
        return [
            (group, of_group.add(group.padded_rows[:, None], alpha=max(group.sizes)).flatten())
            for group, of_group in zip(packings, columns, strict=True)
        ]


class _Settle(torch.autograd.Function):
    """The system is symmetric, so its gradient is one more solve of it, and never an N x N matrix."""

    @staticmethod
    def forward(ctx: Any, springs: Springs, stiffness: Tensor, load: Tensor, pull: Tensor, start: Tensor) -> Tensor:
        ctx.others, ctx.solve = springs.others, springs.system(stiffness.double(), pull.double())
        ctx.x = ctx.solve(load.double(), start)
        return ctx.x.to(load.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, adjoint = ctx.x, ctx.solve(gradient.double(), torch.zeros_like(gradient))
        of_stiffness = ((adjoint[:, None] - take(adjoint, ctx.others)) * (take(x, ctx.others) - x[:, None])).sum(2)
        return None, of_stiffness, adjoint, -adjoint * x, None


def _factorised(group: tuple[Packing, Tensor], stiffness: Tensor, pull: Tensor) -> Solve:
    """Cholesky, and not LU: MKL's batched LU can hang once the thread count has been set."""
    packing, entries = group
    size = max(packing.sizes)
    links = stiffness.new_zeros(len(packing) * size**2).scatter_add_(0, entries, stiffness.flatten())
    links = links.view(-1, 1, size, size)
    links = links + links.mT
    factor = torch.linalg.cholesky_ex(torch.diag_embed(links.sum(3) + packing.pad(pull, 1.0).mT).sub_(links)).L

    def solve(load: Tensor, _: Tensor) -> Tensor:
        # Not cholesky_solve: torch 2.11 sends a batch through MAGMA, which a CUDA graph cannot hold.
        half = torch.linalg.solve_triangular(factor, packing.pad(load).mT[..., None], upper=False)
        return packing.unpad(torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0].mT.contiguous())

    return solve


def _iterative(others: Tensor, stiffness: Tensor, pull: Tensor, packing: Packing) -> Solve:
    """Conjugate gradients, preconditioned by the diagonal."""
    piece, place = (stiffness > _SLACK).nonzero().unbind(1)  # nearly all springs are slack
    rows, cols = torch.cat([piece, others[piece, place]]), torch.cat([others[piece, place], piece])
    links = stiffness[piece, place].repeat(2)
    diagonal = pull + pull.new_zeros(len(pull)).index_add_(0, rows, links)[:, None]
    per_look = 1 if pull.is_cpu else _ITERATIONS_PER_LOOK

    def apply(vector: Tensor) -> Tensor:
        # An axis at a time: torch gathers and scatters single numbers many times faster than pairs.
        pulled = [
            torch.zeros_like(x).index_add_(0, rows, links * x.index_select(0, cols)) for x in vector.T.contiguous()
        ]
        return diagonal * vector - torch.stack(pulled, 1)

    def ratio(above: Tensor, below: Tensor) -> Tensor:
        return (above / below.clamp(min=1e-300)).index_select(0, packing.set_of)

    def solve(load: Tensor, start: Tensor) -> Tensor:
        x = start.double()
        residual = load - apply(x)
        direction = residual / diagonal
        energy = packing.sum(residual * direction)
        for iteration in range(1, _MAX_ITERATIONS + 1):
            pushed = apply(direction)
            length = ratio(energy, packing.sum(direction * pushed))
            x, residual = x.addcmul(length, direction), residual.addcmul(length, pushed, value=-1)
            if iteration % per_look == 0 and (length * direction).abs().max() < _TOLERANCE:
                break
            scaled = residual / diagonal
            previous, energy = energy, packing.sum(residual * scaled)
            direction = scaled.addcmul(ratio(energy, previous), direction)
        return x

    return solve
