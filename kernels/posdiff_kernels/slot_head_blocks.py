"""The passes of slot_head.py on a CPU. A block of slots stays in the cache, so it serves both halves of a round."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from posdiff_kernels.linear import product
from posdiff_kernels.slot_head import Loss, Problem

_PAIRS_IN_A_BLOCK = 2**21
_LOG_2 = math.log(2)
_LEAST_PEAK = -1e30  # a block may hold no slot that an element is allowed


class _Block(NamedTuple):
    slots: slice
    elements: slice
    logits: Tensor  # (L + u + v) / log 2, as torch raises two far quicker than e

    def looks_alike(self, x: Problem) -> tuple[Tensor, Tensor, Tensor]:
        """The pairs whose looks are equal, as rows and columns of the block, and their logits."""
        assert x.looks is not None
        wanted, (looks, order) = x.looks[0, self.slots], x.looks[1, self.elements].sort()
        first, end = (torch.searchsorted(looks, wanted, right=right) for right in (False, True))
        rows = torch.repeat_interleave(end - first)
        columns = order[torch.arange(len(rows)) + (end - (end - first).cumsum(0))[rows]]
        return rows, columns, _LOG_2 * self.logits[rows, columns]

    def loss_gradient(self, x: Problem, u: Tensor, loss: Loss) -> tuple[Tensor, Tensor, Tensor]:
        rows, columns, logits = self.looks_alike(x)
        return rows, columns, -loss.upstream[self.slots][rows] * (logits + (loss.dual - u)[self.slots][rows]).exp()


def _blocks(x: Problem, u: Tensor, v: Tensor) -> Iterator[_Block]:
    """The duals ride in the product: L + u + v = [query, u, 1] . [key, 1, v] + bias"""
    ones = torch.ones_like(u)
    query, key = torch.column_stack([x.query, u, ones]) / _LOG_2, torch.column_stack([x.key, ones, v])
    for first, count in x.spans.tolist():
        elements, step = slice(first, first + count), max(1, _PAIRS_IN_A_BLOCK // max(count, 1))
        has_fixed = bool(x.labels[:, elements].any())
        for begin in range(first, elements.stop, step):
            logits = product(query[slots := slice(begin, min(begin + step, elements.stop))], key[elements])
            if x.bias is not None:
                logits.add_(x.bias[slots, :count], alpha=1 / _LOG_2)
            if has_fixed:
                logits.masked_fill_(x.labels[0, slots, None] != x.labels[1, elements], -torch.inf)
            yield _Block(slots, elements, logits)


def _log_sums(logits: Tensor, axis: int) -> Tensor:
    """Natural logarithms. The block's logits are spent."""
    peaks = logits.amax(axis, keepdim=True).clamp(min=_LEAST_PEAK)
    return logits.sub_(peaks).exp2_().sum(axis).log() + _LOG_2 * peaks.squeeze(axis)


class Blocks:
    def forward(self, x: Problem, us: Tensor, vs: Tensor, values: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        # The first round is in logarithms. It leaves no row or column with a tiny sum, so the rest can be products.
        log_sums = torch.full_like(vs[0], -torch.inf)
        for slots, elements, logits in _blocks(x, vs[0], vs[0]):
            us[0, slots] = -_log_sums(logits.clone(), 1)
            in_block = _log_sums(logits.add_(us[0, slots, None] / _LOG_2), 0)
            log_sums[elements] = log_sums[elements].logaddexp(in_block)
        vs[1] = -log_sums.nan_to_num(torch.nan, neginf=0)
        for i in range(1, len(us) - 1):
            sums = torch.zeros_like(log_sums)
            for slots, elements, logits in _blocks(x, us[i - 1], vs[i]):
                scales = logits.exp2_().sum(1).reciprocal()
                us[i, slots] = us[i - 1, slots] + scales.log()
                sums[elements] += scales @ logits
            vs[i + 1] = vs[i] - sums.log().nan_to_num(torch.nan, neginf=0)
        return self._last_round(x, us, vs[-1], values)

    def _last_round(
        self, x: Problem, us: Tensor, v: Tensor, values: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None]:
        loss_dual, mixed = torch.zeros_like(v), None if values is None else torch.zeros_like(values)
        for block in _blocks(x, us[-2], v):
            slots, elements, logits = block
            if x.looks is not None:
                rows, _, alike = block.looks_alike(x)
                peak = alike.new_full(logits.shape[:1], -torch.inf).scatter_reduce(0, rows, alike, "amax")
                mass = torch.zeros_like(peak).index_add(0, rows, (alike - peak[rows]).exp())
                loss_dual[slots] = us[-2, slots] - peak - mass.log()
            scales = logits.exp2_().sum(1).reciprocal()
            us[-1, slots] = us[-2, slots] + scales.log()
            if values is not None and mixed is not None:
                mixed[slots] = scales[:, None] * product(logits, values[elements].T)
        return None if x.looks is None else loss_dual, mixed

    def to_elements(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, d_v: Tensor, d_mixed: Tensor | None
    ) -> Tensor | None:
        d_values = None if d_mixed is None else torch.zeros_like(d_mixed)
        for block in () if loss is None and d_mixed is None else _blocks(x, u, v):
            if loss is not None:
                d_v[block.elements].index_add_(0, *block.loss_gradient(x, u, loss)[1:])
            if d_mixed is not None and d_values is not None:
                d_values[block.elements] += product(d_mixed[block.slots].T, block.logits.exp2_().T).T
        return d_values

    def undo_rounds(self, x: Problem, us: Tensor, vs: Tensor, d_us: Tensor, d_vs: Tensor) -> None:
        last = len(us) - 1
        for slots, elements, logits in _blocks(x, us[last], vs[last]):
            d_vs[last, elements] -= d_us[last, slots] @ logits.exp2_()
        for i in reversed(range(last)):
            for slots, elements, logits in _blocks(x, us[i], vs[i + 1]):
                d_us[i, slots] = -(logits.exp2_() @ d_vs[i + 1, elements])
                if i:
                    d_vs[i, elements] -= (d_us[i, slots] @ logits) * (vs[i, elements] - vs[i + 1, elements]).exp()

    def gradients(
        self, x: Problem, u: Tensor, v: Tensor, loss: Loss | None, left: Tensor, right: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        d_query, d_key = x.query.new_zeros(2, *x.query.shape)
        d_bias = None if x.bias is None else torch.zeros_like(x.bias)
        for block in _blocks(x, u, v):
            slots, elements, logits = block
            of_the_loss = None if loss is None else block.loss_gradient(x, u, loss)
            d_logits = logits.exp2_().mul_(product(left[slots], right[elements]))
            if of_the_loss is not None:
                d_logits.index_put_(of_the_loss[:2], of_the_loss[2], accumulate=True)
            d_query[slots] = product(d_logits, x.key[elements].T)
            d_key[elements] += product(x.query[slots].T, d_logits.T).T
            if d_bias is not None:
                d_bias[slots, : d_logits.shape[1]] = d_logits
        return d_query, d_key, d_bias
