"""The reverse process. Each step fixes more slots, and chooses all of them anew: one that is now in doubt is freed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from posdiff.nn.replay import replayed
from posdiff.slots.belief import empty, sureness, with_slots_fixed
from posdiff.slots.board import Board

FREE = -1
_STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 4}  # to see whether all have settled, the host must wait for a GPU


class Step(NamedTuple):
    log_belief: Tensor  # [B, S, E]
    state: Tensor  # [B, S, E]: the belief, with the fixed slots made certain
    held: Tensor  # [B, S]: the element in each fixed slot, or FREE


def fix_surest(log_belief: Tensor, share: Tensor | float, board: Board) -> Step:
    """Fixes up to this share of the slots. If two want one element, only the surer may have it."""
    surest, chosen = log_belief.max(2)
    wins = board.is_slot & (log_belief.argmax(1).gather(1, chosen) == torch.arange(board.slots, device=board.device))
    rank = surest.masked_fill(~wins, -torch.inf).argsort(dim=1, descending=True, stable=True).argsort(1)
    is_fixed = wins & (rank < share * board.is_slot.sum(1, keepdim=True))
    return Step(log_belief, with_slots_fixed(log_belief.exp(), chosen, is_fixed, board), chosen.where(is_fixed, FREE))


def reverse_process(
    denoise: Callable[[Tensor], Tensor], board: Board, steps: int, settled_above: float = 1.0, graph: bool = False
) -> Iterator[Step]:
    """`denoise` turns a state into a log belief. With `graph`, a step's tensors last only until the next.

    A set has settled once two beliefs in a row are sure of every slot, and agree. It then keeps the last.
    """

    def advance(state: Tensor, before: Tensor, has_settled: Tensor, share: Tensor) -> tuple[Step, Tensor]:
        log_belief = before.where(has_settled[:, None, None], denoise(state))
        held = log_belief.argmax(2)
        both = torch.minimum(sureness(before, held, board), sureness(log_belief, held, board))
        return fix_surest(log_belief, share, board), has_settled | (both.amin(1).clamp(max=1) > settled_above)

    step_once, all_settled = replayed(advance, board.device) if graph else advance, False
    state, has_settled = empty(board), torch.zeros(board.sets, dtype=torch.bool, device=board.device)
    log_belief = state.log()
    for count, share in enumerate(torch.arange(1, steps + 1, device=board.device) / steps, 1):
        if all_settled:
            step = fix_surest(log_belief, share, board)
        else:
            step, has_settled = step_once(state, log_belief, has_settled, share)
            if count < steps and count % _STEPS_BETWEEN_LOOKS.get(board.device.type, 1) == 0:
                all_settled = bool(has_settled.all())
        log_belief, state, _ = step
        yield step
