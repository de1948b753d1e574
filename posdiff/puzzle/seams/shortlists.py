"""The candidates of a large puzzle on a CPU: each seam is scored once, in tiles that fit the cache."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np
import torch
from torch import Tensor

from posdiff.io.console import tracked
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.candidates import Candidates, SideCodes, fit
from posdiff_kernels import _C
from posdiff_kernels.seam_scores import IMPOSSIBLE

_TILE = 768  # sides


def tiled_candidates(codes: SideCodes, packing: Packing, rotations: Sequence[bool], keep: int) -> Candidates:
    """As `seam_candidates`, but with no gradients, and with `log_total` over the kept mates only."""
    by_set = map(SideCodes._make, zip(*map(packing.split, codes), strict=True))
    found = [_shortlists(own, rotation, keep) for own, rotation in zip(by_set, rotations, strict=True)]
    mates = torch.cat([own + 4 * start for (own, _), start in zip(found, packing.offsets, strict=False)])
    logits = torch.cat([own for _, own in found])
    return Candidates(mates, logits, logits.logsumexp(1))


def _shortlists(codes: SideCodes, rotation: bool, keep: int) -> tuple[Tensor, Tensor]:
    query, key, gain, bias = (part.flatten(0, 1) for part in codes)
    sides, stride = np.arange(len(query)), 1 if rotation else 4

    def tiles(direction: int) -> list[slice]:
        return [slice(start, start + stride * _TILE, stride) for start in range(direction, len(sides), stride * _TILE)]

    across_and_down = [*product(tiles(0), tiles(2)), *product(tiles(1), tiles(3))]
    pairs = list(combinations_with_replacement(tiles(0), 2)) if rotation else across_and_down
    shortlists = _C.Shortlists(len(sides), keep, IMPOSSIBLE)
    for own, other in tracked(pairs, "comparing sides", len(pairs)):
        logits = fit(query[own] @ key[other].T, gain[own, None], bias[own, None])
        logits += fit(key[own] @ query[other].T, gain[other], bias[other])
        shortlists.offer(logits.numpy(), sides[own], sides[other])
    mates, kept = shortlists.kept()
    return torch.from_numpy(mates), torch.from_numpy(kept)
