"""From seam logits to probabilities: each side has one mate at most, and true seams close loops."""

from typing import NamedTuple

import torch
from torch import Tensor

from posdiff.packing import Packing
from posdiff.sets import SetBatch

_LOOP_BRANCHES = 4


class Matching(NamedTuple):
    log_mate: Tensor  # [sides, k]
    log_open: Tensor  # [sides]: that a side faces the frame or a hole
    log_scale: Tensor  # [sides]: Sinkhorn's scaling, to start a similar problem from


def take(per_side: Tensor, sides: Tensor) -> Tensor:
    return per_side.index_select(0, sides.flatten()).view(*sides.shape, *per_side.shape[1:])


def turn(sides: Tensor, quarters: Tensor | int) -> Tensor:
    """The side so many places clockwise on the same piece."""
    return (sides & ~3) | ((sides + quarters) & 3)


def log_open_sides(batch: SetBatch) -> Tensor:
    """[sets]: the log of how many sides have no mate, if holes fall at random."""
    counts = []
    for one in batch.sets:
        frame, present = 2 * sum(one.grid), len(one) / one.grid.cells
        counts.append(present * (frame + (4 * one.grid.cells - frame) * (1 - present)))
    return batch.packing.tensor(counts, torch.float32).log()


def sinkhorn(
    logits: Tensor, mates: Tensor, log_open: Tensor, packing: Packing, rounds: int, log_scale: Tensor | None = None
) -> Matching:
    """Symmetric Sinkhorn with a dustbin that takes the expected number of open sides."""
    logits = logits.clamp(max=50)
    scale = -logits.logsumexp(1).clamp(min=-50) / 2 if log_scale is None else log_scale
    for _ in range(rounds):
        in_set = packing.sum(scale.clamp(-60, 60).exp().view(-1, 4).sum(1))
        dustbin = take(log_open - in_set.log(), packing.set_of)[:, None].expand(-1, 4).flatten()
        weights = logits + take(scale, mates)
        total = torch.logaddexp(weights.logsumexp(1), dustbin)
        scale = (scale - total) / 2  # a full step would swing back and forth
    return Matching(weights - total[:, None], dustbin - total, scale)


def loop_support(log_mate: Tensor, mates: Tensor) -> Tensor:
    """[sides, k]: the probability of the other three seams of each 2 x 2 block that a seam is in."""
    best = log_mate.topk(min(_LOOP_BRANCHES, mates.shape[1]))
    likely, chance = mates.gather(1, best.indices), best.values.exp()
    support = torch.zeros_like(log_mate)
    for way in (1, 3):
        # One hop: to the next side of the piece, and across that side's seam.
        beside = turn(torch.arange(len(mates), device=mates.device), way)
        hop, hop_chance = take(likely, beside), take(chance, beside)
        ends, weights = hop, hop_chance
        for _ in range(2):
            ends, weights = take(hop, ends).flatten(1), (weights[..., None] * take(hop_chance, ends)).flatten(1)
        ends = turn(ends, way)
        place = torch.searchsorted(mates, ends).clamp(max=mates.shape[1] - 1)
        support = support.scatter_add(1, place, weights * (mates.gather(1, place) == ends))
    return support


def steps(directions: Tensor) -> Tensor:
    """[..., 2]: the (row, column) step in each direction."""
    return torch.stack([directions % 2 * (2 - directions), (1 - directions % 2) * (1 - directions)], -1)


def directions_of(turns: Tensor) -> Tensor:
    """[sides]: which way each side faces once its piece is turned."""
    return (torch.arange(4, device=turns.device) - turns[:, None]).flatten() % 4


def placed_mates(slots: Tensor, turns: Tensor, batch: SetBatch) -> tuple[Tensor, Tensor]:
    """[sides] twice: the side that each side touches in a placement, and whether there is one."""
    packing = batch.packing
    room = max(one.grid.cells for one in batch.sets)
    piece_at = slots.new_full((len(packing) * room,), -1)
    piece_at.scatter_(0, packing.set_of * room + slots, torch.arange(packing.total, device=batch.device))
    directions, extent = directions_of(turns).view(-1, 4), batch.extent.long()[:, None]
    cells = batch.cells_of(slots).long()[:, None] + steps(directions)
    inside = ((cells >= 0) & (cells < extent)).all(2)
    piece = piece_at[packing.set_of[:, None] * room + (cells[..., 0] * extent[..., 1] + cells[..., 1]) * inside]
    touches = inside & (piece >= 0)
    piece = piece.clamp(min=0)
    return (4 * piece + (directions + 2 + turns[piece]) % 4).flatten(), touches.flatten()
