"""The candidates of a large puzzle on a CPU, scored in tiles that fit the cache.

Beyond a few thousand pieces an inverted file stands in for all pairs: sides that look alike form clusters, and a side
meets only the clusters that are nearest to what it expects. Either of a seam's two sides may find the other.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.io.console import tracked
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.candidates import Candidates, SideCodes, fit
from posdiff_kernels import _C
from posdiff_kernels.linear import product as product_of
from posdiff_kernels.seam_scores import ERROR_FLOOR, IMPOSSIBLE

_TILE = 768  # sides
_CLUSTER, _PROBES = 256, 12  # the most sides in one; how many each side meets
_PIVOTS, _SAMPLES = 128, 8  # sides by whose errors the others are described; sides that stand for a cluster
_POWER_STEPS = 4


def tiled_candidates(codes: SideCodes, packing: Packing, rotations: Sequence[bool], keep: int) -> Candidates:
    """As `seam_candidates`, but with no gradients, and with `log_total` over the kept mates only."""
    by_set = map(SideCodes._make, zip(*map(packing.split, codes), strict=True))
    found = [_shortlists(set_codes, rotation, keep) for set_codes, rotation in zip(by_set, rotations, strict=True)]
    mates = torch.cat([set_mates + 4 * start for (set_mates, _), start in zip(found, packing.offsets, strict=False)])
    logits = torch.cat([set_logits for _, set_logits in found])
    return Candidates(mates, logits, logits.logsumexp(1))


def _shortlists(codes: SideCodes, rotation: bool, keep: int) -> tuple[Tensor, Tensor]:
    query, key, gain, bias = (part.flatten(0, 1) for part in codes)
    sides = torch.arange(len(query))
    facing = [(sides, sides)] if rotation else [(sides[start::4], sides[start + 2 :: 4]) for start in (0, 1)]
    if len(facing[0][0]) <= 2 * _CLUSTER * _PROBES:
        pairs = [pair for ours, theirs in facing for pair in product(ours.split(_TILE), theirs.split(_TILE))]
        pairs = [pair for pair in pairs if not rotation or pair[0][0] <= pair[1][0]]
    else:
        both_ways = facing if rotation else [*facing, *(pair[::-1] for pair in facing)]
        pairs = [pair for ours, theirs in both_ways for pair in _near_pairs(query, key, ours, theirs)]
    shortlists = _C.Shortlists(len(sides), keep, IMPOSSIBLE)
    for tile, other in tracked(pairs, "comparing sides", len(pairs)):
        logits = fit(product_of(query[tile], key[other]), gain[tile, None], bias[tile, None])
        logits += fit(product_of(key[tile], query[other]), gain[other], bias[other])
        shortlists.offer(logits.numpy(), tile.numpy(), other.numpy())
    mates, kept = shortlists.kept()
    return torch.from_numpy(mates), torch.from_numpy(kept)


def _near_pairs(query: Tensor, key: Tensor, ours: Tensor, theirs: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    pivots = query[ours[:: len(ours) // _PIVOTS]]
    distances = product_of(key[theirs], pivots).clamp(min=0).sqrt()
    places = distances / distances.mean(0).clamp(min=ERROR_FLOOR)
    clusters = [theirs[members] for members in _clusters(places, torch.arange(len(theirs)))]
    samples = torch.cat([cluster[:: len(cluster) // _SAMPLES][:_SAMPLES] for cluster in clusters])
    errors = product_of(query[ours], key[samples]).view(len(ours), -1, _SAMPLES).amin(2)
    nearest = errors.topk(_PROBES, largest=False).indices
    for number, cluster in enumerate(clusters):
        yield from ((tile, cluster) for tile in ours[(nearest == number).any(1)].split(_TILE) if len(tile))


def _clusters(places: Tensor, sides: Tensor) -> Iterator[Tensor]:
    """Halves them along their first principal component, again and again."""
    if len(sides) <= _CLUSTER:
        yield sides
        return
    centred = places[sides] - places[sides].mean(0)
    along = centred @ centred[centred.square().sum(1).argmax()]
    for _ in range(_POWER_STEPS):
        along = centred @ F.normalize(along @ centred, dim=0)
    for half in sides[along.argsort(stable=True)].chunk(2):
        yield from _clusters(places, half)
