"""All that a step needs of a board, as tensors. So a CUDA graph that was recorded on one board serves another."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from posdiff.nn.ops.slot_head import Matching


class Indices(NamedTuple):
    matching: Matching
    neighbours: Tensor  # [B, D, S], or -1
    rows: Tensor  # [tokens]: where each lies among the padded slots and elements [B, 2 S]
    tokens: Tensor  # [B 2 S]: the other way round. Padding names the first.

    def pack(self, slots: Tensor, elements: Tensor) -> Tensor:
        """[tokens, W]: set after set, its slots and then its elements."""
        return torch.cat([slots, elements], 1).flatten(0, 1).index_select(0, self.rows)

    def unpack(self, tokens: Tensor) -> Sequence[Tensor]:
        """[B, S, W] and [B, E, W]"""
        return tokens.index_select(0, self.tokens).unflatten(0, (len(self.neighbours), -1)).chunk(2, 1)

    def from_neighbours(self, sent: Tensor, frame: Tensor) -> Tensor:
        """[B, D, S, n]: what each slot's neighbour in each direction sent, or `frame` where it has none.

        Args:
            sent: [B, D, S, n], or [B, 1, S, n] if it is the same in all directions.
            frame: [B, D, n], or what broadcasts to that.
        """
        rows = torch.cat([frame.expand(*sent.shape[:2], -1)[:, :, None].to(sent.dtype), sent], 2)
        firsts = torch.arange(1, rows.shape[:3].numel(), rows.shape[2], device=rows.device).view(len(rows), -1, 1)
        wanted = firsts + self.neighbours
        return rows.flatten(0, 2).index_select(0, wanted.flatten()).unflatten(0, wanted.shape)


def opposite(by_direction: Tensor) -> Tensor:
    """[B, D, ...], with each direction's values in the place of the opposite one's."""
    return by_direction.roll(by_direction.shape[1] // 2, 1)
