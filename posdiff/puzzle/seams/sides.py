"""Sides and their mates. Side 4 * piece + d faces right, down, left or up for d = 0 to 3, as the piece was given."""

import torch
from torch import Tensor

from posdiff.nn.batch import SetBatch
from posdiff.nn.ragged import constant

_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
_DIRECTIONS = tuple(tuple((side - turns) % 4 for side in range(4)) for turns in range(4))


def take(per_side: Tensor, sides: Tensor) -> Tensor:
    return per_side.index_select(0, sides.flatten()).view(*sides.shape, *per_side.shape[1:])


def turn(sides: Tensor, quarters: Tensor | int) -> Tensor:
    """The side so many places clockwise on the same piece."""
    return (sides & ~3) | ((sides + quarters) & 3)


def steps(directions: Tensor) -> Tensor:
    """[..., 2]: the (row, column) step in each direction."""
    return take(constant(_STEPS, directions.device), directions)


def directions_of(turns: Tensor) -> Tensor:
    """[pieces, 4]: which way each side faces once its piece is turned."""
    return take(constant(_DIRECTIONS, turns.device), turns)


def placed_mates(slots: Tensor, turns: Tensor, batch: SetBatch) -> tuple[Tensor, Tensor]:
    """[sides] twice: the side that each side touches in a placement, and whether there is one."""
    # The boards lie end to end, each within a rim of empty cells. A cell holds the side that faces each way.
    packing, directions = batch.packing, directions_of(turns)
    room = max((one.grid.rows + 2) * (one.grid.cols + 2) for one in batch.sets)
    cols = batch.extent[:, 1:].long()
    cell = room * packing.set_of[:, None] + slots[:, None] + 2 * (slots[:, None] // cols) + cols + 3
    facing = slots.new_full((4 * room * len(packing),), -1)
    facing.scatter_(0, (4 * cell + directions).flatten(), torch.arange(4 * packing.total, device=batch.device))
    down, across = steps(directions).unbind(2)
    mates = take(facing, 4 * (cell + down * (cols + 2) + across) + (directions ^ 2)).flatten()
    return mates.clamp(min=0), mates >= 0
