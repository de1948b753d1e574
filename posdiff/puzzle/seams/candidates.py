"""Scores every possible seam, and keeps each side's best few.

Side 4 * piece + d faces right, down, left or up for d = 0 to 3, as the piece was given.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.backend import Backend
from posdiff.nn.ops.backends import uses_triton, with_gradients
from posdiff.nn.ragged import Packing
from posdiff_kernels.seam_scores import ERROR_FLOOR, IMPOSSIBLE
from posdiff_kernels.tiling import seam_tile_table

_BLOCK_PAIRS = 2**22
_CODE_MULTIPLE = 16  # rows of this many numbers are aligned for a GPU's loads


class SideFeatures(NamedTuple):
    """Vectors, with their `SideCodes`. Flat, since ZeRO 3 sees only the top level of what a module returns."""

    vectors: Tensor  # [total, width]: a quarter of the width for each side
    query: Tensor
    key: Tensor
    gain: Tensor
    bias: Tensor


class SideCodes(NamedTuple):
    """Per piece and side (right, down, left, up as given), so each is [total, 4, ...].

    `query[s] . key[t]` is the squared error of side s's prediction of side t's border.
    """

    query: Tensor
    key: Tensor
    gain: Tensor
    bias: Tensor


class Candidates(NamedTuple):
    mates: Tensor  # [sides, k], as sides of the whole batch, ascending
    logits: Tensor  # [sides, k]
    log_total: Tensor  # [sides]: log-sum-exp over all mates, kept or not


def error_codes(expected: Tensor, shown: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The query and key of each row.

    sum(w (expected - shown)^2) = [sum(w expected^2), w, -2 w expected] . [1, shown^2, shown]
    """
    weighted, spare = weight * expected, shown.new_zeros(len(shown), -(1 + 2 * shown.shape[1]) % _CODE_MULTIPLE)
    query = torch.cat([(weighted * expected).sum(1, keepdim=True), weight, -2 * weighted, spare], 1)
    return query, torch.cat([shown.new_ones(len(shown), 1), shown.square(), shown, spare], 1)


def fit(error: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """One side's half of a seam's logit, from the squared error of what it expected there."""
    return bias - gain * (error.clamp(min=0) + ERROR_FLOOR).log()


def seam_candidates(
    codes: SideCodes, packing: Packing, rotations: Sequence[bool], keep: int, backend: Backend
) -> Candidates:
    """`rotations` says of each set whether its pieces may turn."""
    if uses_triton(backend, packing.device, _self_test, keep):
        from posdiff_kernels.candidates import candidates

        query, key, gain, bias = (part.flatten(0, 1) for part in codes)
        tiles = packing.table(seam_tile_table, tuple(rotations))
        most_mates = max(size * (4 if turns else 1) for size, turns in zip(packing.sizes, rotations, strict=True))
        return Candidates(*candidates(query, key, gain, bias, tiles, keep, most_mates))
    found, start = [], 0
    for (size, rotation), same in groupby(zip(packing.sizes, rotations, strict=True)):
        count = len(list(same))
        end = start + count * size
        run = SideCodes(*(part[start:end].unflatten(0, (count, size)) for part in codes))
        sides = torch.arange(4 * start, 4 * end, device=packing.device).view(count, size, 4)
        found.append(_run_candidates(run, sides, rotation, keep))
        start = end
    return Candidates(*(torch.cat(parts) for parts in zip(*found, strict=True)))


def _self_test(backend: Backend, device: torch.device, keep: int) -> list[Tensor]:
    packing, generator = Packing((3, 18, 20), device), torch.Generator().manual_seed(0)
    # Sixteenths multiply exactly even in TF32, so rounding cannot change which mates are kept.
    query, key = torch.randint(16, (2, packing.total, 4, 48), generator=generator) / 16
    gain, bias = 4 * torch.rand(2, packing.total, 4, generator=generator)
    codes = SideCodes(*(part.to(device).requires_grad_() for part in (query, key, gain, bias)))
    mates, logits, log_total = seam_candidates(codes, packing, (False, True, False), keep, backend)
    return [mates, *with_gradients([logits.masked_fill(logits == IMPOSSIBLE, 0), log_total], codes)]


def _run_candidates(codes: SideCodes, sides: Tensor, rotation: bool, keep: int) -> Candidates:
    """Works on [sets, groups, sides]: one group of all sides, or one per direction with its opposite."""

    def as_side(x: Tensor) -> Tensor:
        return x.flatten(1, 2)[:, None] if rotation else x.transpose(1, 2)

    def as_mate(x: Tensor) -> Tensor:
        return as_side(x) if rotation else as_side(x).roll(2, 1)

    first_side, mate = (SideCodes(*(arrange(part).contiguous() for part in codes)) for arrange in (as_side, as_mate))
    side_ids, mate_ids = as_side(sides), as_mate(sides)[:, :, None]
    blocks = []
    rows_per_block = max(1, _BLOCK_PAIRS // sides.numel())
    for first in range(0, side_ids.shape[2], rows_per_block):
        query, key, gain, bias, ids = (x[:, :, first : first + rows_per_block] for x in (*first_side, side_ids))
        logits = fit(query @ mate.key.mT, gain[..., None], bias[..., None])
        logits = logits + fit(key @ mate.query.mT, mate.gain[:, :, None], mate.bias[:, :, None])
        logits = logits.masked_fill(ids[..., None] // 4 == mate_ids // 4, IMPOSSIBLE)
        best = logits.detach().topk(min(keep, logits.shape[3]), sorted=False).indices.sort().values
        blocks.append((mate_ids.expand_as(logits).gather(3, best), logits.gather(3, best), logits.logsumexp(3)))

    def by_side(parts: tuple[Tensor, ...]) -> Tensor:
        return torch.cat(parts, 2).transpose(1, 2).flatten(0, 2)

    mates, logits, log_total = map(by_side, zip(*blocks, strict=True))
    spare = keep - mates.shape[1]
    mates = torch.cat([mates, mates[:, -1:].expand(-1, spare)], 1)
    return Candidates(mates, F.pad(logits, (0, spare), value=IMPOSSIBLE), log_total)
