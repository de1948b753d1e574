"""The peer: slot diffusion's weights in plain PyTorch. Tokens are padded, and attention is torch's, with a mask."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.config.run import RunConfig
from posdiff.slots.board import Board
from posdiff.slots.method import SlotDiffusion
from posdiff.slots.network import Context, norm


class PaddedBlocks(nn.Module):
    def __init__(self, blocks: nn.ModuleList) -> None:
        super().__init__()
        self.blocks: Any = blocks

    def forward(self, x: Tensor, is_token: Tensor) -> Tensor:
        x = x.unflatten(0, (len(is_token), -1))
        for block in self.blocks:
            q, k, v = block.qkv(norm(x)).unflatten(2, (3, -1, block.head_size)).permute(2, 0, 3, 1, 4)
            x = x + block.out(
                F.scaled_dot_product_attention(q, k, v, is_token[:, None, None]).transpose(1, 2).flatten(2)
            )
            x = x + block.down(F.gelu(block.up(norm(x))))
        return x.flatten(0, 1)


def plain(config: RunConfig, ours: SlotDiffusion, compiled: bool) -> SlotDiffusion:
    """Its encoder, seams and head are posdiff's PyTorch twins. It solves a batch as one, through every step."""
    model: Any = config.build("torch").to(ours.device)
    model.load_state_dict(copy.deepcopy(ours.state_dict()))
    network, condition = model.network, model.network.condition
    network.blocks = nn.ModuleList([PaddedBlocks(network.blocks)])
    if compiled:
        network.compile(dynamic=False)

    def padded(vectors: Tensor, odds: Any, board: Board, looks: Tensor | None) -> Context:
        rows = torch.arange(2 * board.sets * board.slots, device=board.device)
        is_token = board.is_slot.repeat(1, 2) | ~board.is_slot[:, :1]  # a set that is all padding attends to that
        indices = board.indices._replace(rows=rows, tokens=rows)
        return condition(vectors, odds, board, looks)._replace(indices=indices, tokens=is_token)

    network.condition = padded
    model.settings = model.settings.model_copy(update={"settled_above": 1.0})
    model.solve = torch.no_grad()(lambda batch: model._sample(batch.sets, 0, graph=False))
    return model
