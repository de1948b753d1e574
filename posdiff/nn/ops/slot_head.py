"""From queries and keys to a belief, which is doubly stochastic:

    belief[s, e] = exp(query[s] . key[e] + bias[s, e] + u[s] + v[e])

Sinkhorn finds the duals u and v. Shapes: B sets, padded to S slots and as many elements E.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.ops.backends import SELF_TEST_SIZES, twins_only, uses_triton, with_gradients
from posdiff_kernels import slot_head as fused
from posdiff_kernels.slot_head_blocks import Blocks

FORBIDDEN = -1e4  # a logit
SINKHORN_ROUNDS = 5
_LARGEST_DENSE = 512  # slots; a CPU's cache holds no larger matrix


class Matching(NamedTuple):
    """Which elements each slot may hold."""

    spans: Tensor  # [B, 2]: each set's first row among all B S, and its slots
    labels: Tensor  # [2, B, S]: of slots and of elements, 0 if free. A fixed or padded pair shares one of its own.

    def allowed(self) -> Tensor:
        """[B, S, E]"""
        return self.labels[0, :, :, None] == self.labels[1, :, None]


class Head(NamedTuple):
    """What these hold for padding is undefined, and must get no gradient."""

    u: Tensor  # [B, S]
    v: Tensor  # [B, E]
    loss: Any  # [B, S]: -log of the belief in elements with the look that the slot wants
    mixed: Any  # [B, S, width]: belief @ values


def slot_head(
    query: Tensor, key: Tensor, bias: Tensor | None, matching: Matching, backend: Backend,
    looks: Tensor | None = None, values: Tensor | None = None,
) -> Head:  # fmt: skip
    """All in fp32.

    Args:
        query, key: [B, S, size]
        bias: [B, S, E]. Without one, memory is linear in S.
        looks: [2, B, S]: that which each slot wants, and each element's. They ask for the loss.
        values: [B, E, width]. They ask for `mixed`.
    """
    sets, slots, size = query.shape
    passes: fused.Passes
    if uses_triton(backend, query.device, _self_test, size, bias is not None, looks is not None, values is not None):
        from posdiff_kernels.slot_head_kernels import Kernels

        passes = Kernels()
    elif backend == "auto" and query.is_cpu and slots > _LARGEST_DENSE and not twins_only.get():
        passes = Blocks()
    else:
        return _twin(query, key, bias, matching, looks, values)

    def rows(x: Tensor | None, axis: int = 0) -> Any:
        return None if x is None else x.flatten(axis, axis + 1)

    tables = matching.spans, rows(matching.labels, 1), rows(looks, 1)
    problem = fused.Problem(rows(query), rows(key), rows(bias), *tables, slots)
    found = fused.slot_head(passes, problem, SINKHORN_ROUNDS, rows(values))
    return Head._make(None if one is None else one.unflatten(0, (sets, slots)) for one in found)


def _twin(
    query: Tensor, key: Tensor, bias: Tensor | None, matching: Matching, looks: Tensor | None, values: Tensor | None
) -> Head:
    """The first round is in logarithms. It leaves no row or column with a tiny sum, so the rest can be products."""
    logits = (query @ key.mT if bias is None else bias.baddbmm(query, key.mT)).where(matching.allowed(), FORBIDDEN)
    u = -logits.logsumexp(2, keepdim=True)
    v = -(logits + u).logsumexp(1, keepdim=True)
    kernel = (logits + u + v).exp()
    rows = kernel.sum(2, keepdim=True).reciprocal()
    for _ in range(SINKHORN_ROUNDS - 1):
        columns = (rows.mT @ kernel).reciprocal()
        rows = (kernel @ columns.mT).reciprocal()
    u, v, loss = (u + rows.log())[..., 0], v + columns.log(), None
    if looks is not None:
        loss = -u - (logits + v).where(looks[0, :, :, None] == looks[1, :, None], FORBIDDEN).logsumexp(2)
    return Head(u, v[:, 0], loss, None if values is None else rows * (kernel @ (columns.mT * values)))


def _self_test(
    backend: Backend, device: torch.device, size: int, has_bias: bool, has_looks: bool, has_values: bool
) -> list[Tensor]:
    sizes, generator = torch.tensor(SELF_TEST_SIZES), torch.Generator().manual_seed(0)
    sets, slots = len(sizes), max(SELF_TEST_SIZES)
    numbers = torch.arange(slots).expand(2, sets, -1)
    labels = (1 + numbers).where((numbers >= sizes[:, None]) | (numbers == 3), 0)
    matching = Matching(torch.stack([slots * torch.arange(sets), sizes], 1).to(device), labels.to(device))
    query, key, bias, values = (
        (torch.randn(sets, slots, width, generator=generator) / 2).to(device).requires_grad_()
        for width in (size, size, slots, 20)
    )
    given = (query, key, bias if has_bias else None, values if has_values else None)
    looks = (numbers // 2).to(device) if has_looks else None
    head = slot_head(*given[:3], matching, backend, looks, given[3])
    is_slot = (numbers[0] < sizes[:, None]).to(device)
    results = [one.reshape(sets, slots, -1) * is_slot[..., None] for one in head if one is not None]
    return with_gradients(results, [one for one in given if one is not None])
