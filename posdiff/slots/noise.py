"""The forward process. A random share of the slots keeps its element, and some boards have a mistake planted."""

import torch
from torch import Tensor

from posdiff.slots.belief import empty, with_slots_fixed
from posdiff.slots.board import Board

MISTAKEN_SHARE = 0.5  # of the boards that are not empty
_LINE_OFFSETS = -2.0, 0.5  # from the middle, in half boards; below about -1.4 the whole board moves


def noisy_state(answer: Tensor, board: Board, empty_share: float) -> tuple[Tensor, Tensor]:
    """A belief, and the share [B, 1] of its slots that were kept. `empty_share` of the sets keep none."""
    draw = torch.rand(board.sets, 1, device=board.device)
    share = torch.rand_like(draw) * (draw >= empty_share)
    chosen, has_one = _with_a_region_moved(answer, board)
    is_kept = torch.rand(answer.shape, device=board.device) < share
    return with_slots_fixed(empty(board), chosen, has_one & is_kept & board.is_slot, board), share


def _with_a_region_moved(answer: Tensor, board: Board) -> tuple[Tensor, Tensor]:
    """The mistake that a sampler makes: beyond some line, all is right but for lying one slot off.

    Returns each slot's element, and whether it has one.
    """
    sets, directions, _ = board.indices.neighbours.shape
    normal = torch.randn(sets, 1, board.cells.shape[2], device=board.device)
    height = ((2 * (board.cells + 0.5) / board.extent - 1) * normal / normal.norm(dim=2, keepdim=True)).sum(2)
    offset = torch.empty(sets, 1, device=board.device).uniform_(*_LINE_OFFSETS)
    in_region = (height > offset) & (torch.rand_like(offset) < MISTAKEN_SHARE)

    direction = torch.randint(directions, (sets, 1, 1), device=board.device)
    both_ways = torch.cat([direction, (direction + directions // 2) % directions], 1)
    ahead, behind = board.indices.neighbours.take_along_dim(both_ways, 1).unbind(1)
    was_taken = (behind >= 0) & in_region.gather(1, behind.clamp(min=0))
    moved = answer.gather(1, ahead.clamp(min=0))
    return moved.where(in_region, answer), torch.where(in_region, ahead >= 0, ~was_taken)
