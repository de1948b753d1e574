"""A belief [B, S, E] is the chance that each slot holds each element. Its rows and its columns sum to one."""

from torch import Tensor

from posdiff.slots.board import Board

_LEAST_CHANCE = 1e-12


def empty(board: Board) -> Tensor:
    """The board holds its pins, and every other slot is as likely to hold any element that is left."""
    return board.allowed / board.allowed.sum(2, keepdim=True)


def with_slots_fixed(belief: Tensor, held: Tensor, is_fixed: Tensor, board: Board) -> Tensor:
    """The slots that are fixed hold their element of `held` [B, S] for certain. The others share what is left."""
    certain = belief.new_zeros(belief.shape).scatter(2, held[..., None], is_fixed[..., None].to(belief.dtype))
    left = (belief * (1 - certain.sum(1, keepdim=True)) + _LEAST_CHANCE) * board.allowed
    return certain.where(is_fixed[..., None], left / left.sum(2, keepdim=True))


def sureness(log_belief: Tensor, held: Tensor, board: Board) -> Tensor:
    """[B, S]: the chance that each slot has its element of `held`, or an identical one."""
    wanted, looks = board.looks_of(held)
    return (log_belief.exp() * (wanted[..., None] == looks[:, None])).sum(2)
