"""The network: a Transformer with a token for each slot and for each element, and a head that passes messages.

    logit[s, e]      = query[s] . key[e] + sum_d trust[s, d] message[d, s, e]
    message[d, s, e] = log sum_f belief[neighbour d of s, f] odds[d, f, e]
    belief[s, e]     = exp(logit[s, e] + u[s] + v[e]), with Sinkhorn's duals u and v

The head repeats these three lines a few times, which is belief propagation on the board.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.nn.hardware import compute_dtype, full_precision
from posdiff.nn.layer import Layer
from posdiff.nn.ops import add_and_norm
from posdiff.nn.ops.attention import Tiles, for_graphs
from posdiff.nn.ops.linear import Linear
from posdiff.nn.ops.slot_head import FORBIDDEN, slot_head
from posdiff.nn.ragged import Packing
from posdiff.slots.board import Board
from posdiff.slots.indices import Indices, opposite
from posdiff.slots.pairs import Odds
from posdiff.slots.sizes import Size

FREQUENCIES = 8  # of a slot's coordinates
MATCH_SIZE = 64  # of the head's queries and keys, at every width
MLP_RATIO = 4
MESSAGE_ROUNDS = 3
LEAST_ODDS = 0.02  # so that one wrong neighbour cannot rule an element out


class Context(NamedTuple):
    """What no step changes."""

    indices: Indices
    tokens: Packing | Tiles
    pair_odds: Tensor  # [B, D, E, E]
    frame_odds: Tensor  # [B, D, E]
    looks: Tensor | None  # [2, B, S]: of the answer and of the elements, in training
    places: Tensor  # [B, S, W]
    contents: Tensor  # [B, E, W]
    elements: Tensor  # [B, E, W]: the contents, with those of the likely neighbours


class Denoised(NamedTuple):
    log_belief: Tensor  # [B, S, E]
    loss: Tensor  # [B, S]: its cross-entropy, in training
    query: Tensor  # [B, S, MATCH_SIZE]: what the Transformer says, before any message
    key: Tensor


class Block(Layer):
    def __init__(self, size: Size, backend: Backend) -> None:
        super().__init__()
        width, self.head_size, self.backend = size.width, size.head_size, backend
        self.qkv, self.out = Linear(width, 3 * width, backend), Linear(width, width, backend)
        self.up, self.down = Linear(width, MLP_RATIO * width, backend), Linear(MLP_RATIO * width, width, backend)

    def forward(self, x: Tensor, tokens: Packing | Tiles) -> Tensor:
        x, normed = add_and_norm(x, None, self.backend)
        q, k, v = self.qkv(normed).unflatten(1, (3, -1, self.head_size)).unbind(1)
        x, normed = add_and_norm(x, self.out(self.attend(q, k, v, tokens, self.backend).flatten(1)), self.backend)
        return x + self.down(F.gelu(self.up(normed)))


class SlotNetwork(nn.Module):
    replayable = ("forward",)

    def __init__(self, size: Size, features: int, axes: int, backend: Backend) -> None:
        super().__init__()
        width, self.size, self.directions, self.backend = size.width, size, 2 * axes, backend
        self.embed_place = nn.Linear(axes * (FREQUENCIES + 3), width)
        self.embed_content = nn.Linear(features + 1, width)
        self.embed_mates = nn.Linear(self.directions * (width + 1), width)
        self.embed_held = nn.Linear((1 + self.directions) * (width + 1), width)
        self.embed_location = nn.Linear(width + 1, width)
        self.blocks = nn.ModuleList(Block(size, backend) for _ in range(size.layers))
        self.query, self.key = nn.Linear(width, MATCH_SIZE), nn.Linear(width, MATCH_SIZE)
        self.trust = nn.Linear(width, MESSAGE_ROUNDS * self.directions)
        nn.init.zeros_(self.trust.weight)
        nn.init.ones_(self.trust.bias)

    def condition(self, vectors: Tensor, odds: Odds, board: Board, looks: Tensor | None = None) -> Context:
        """`vectors` [B, E, features] are the encoder's."""
        places = norm(self.embed_place(coordinates(board)))
        contents = norm(self.embed_content(torch.cat([vectors, board.is_hole[..., None]], 2)))
        mates = torch.cat([odds.chances.detach() @ contents[:, None], (odds.frame[..., None] + LEAST_ODDS).log()], 3)
        elements = contents + self.embed_mates(mates.transpose(1, 2).flatten(2))
        heads = self.size.width // self.size.head_size
        tokens = for_graphs(board.tokens, self.backend, compute_dtype(board.device), heads, self.size.head_size)
        return Context(board.indices, tokens, odds.pairs, odds.frame, looks, places, contents, elements)

    def forward(self, state: Tensor, context: Context) -> Denoised:
        """From a belief to a better one."""
        indices = context.indices
        with full_precision(state.device):
            messages = passed(state[:, None], context)
            fits = (state[:, None] * messages).sum(3)

        # A slot sees what it holds and how surely, and what each neighbour holds and how well the two fit.
        held = state @ context.contents
        beside = indices.from_neighbours(held[:, None], held.new_zeros(held.shape[2])).transpose(1, 2).flatten(2)
        slots = context.places + self.embed_held(torch.cat([held, state.amax(2)[..., None], beside, fits.mT], 2))
        # An element sees where it is held, and how surely.
        location = torch.cat([state.mT @ context.places, state.amax(1)[..., None]], 2)
        x = indices.pack(slots, context.elements + self.embed_location(location))

        for block in self.blocks:
            x = block(x, context.tokens)
        slots, elements = indices.unpack(norm(x))
        query, key = self.query(slots).float() / math.sqrt(MATCH_SIZE), self.key(elements).float()
        *earlier, last = (self.trust(slots).float() / 2).mT[..., None].split(self.directions, 1)

        with full_precision(state.device):
            match = (query @ key.mT).where(indices.matching.allowed(), FORBIDDEN)
            for trust in earlier:
                bias = (heard := trust * messages).sum(1)
                v = slot_head(query, key, bias, indices.matching, self.backend).v
                # What a slot tells a neighbour leaves out what it has heard from that neighbour.
                messages = passed(((match + bias + v[:, None])[:, None] - opposite(heard)).softmax(3), context)
            bias = (last * messages).sum(1)
            _, v, loss, _ = slot_head(query, key, bias, indices.matching, self.backend, context.looks)
            log_belief = (match + bias + v[:, None]).detach().log_softmax(2)
        return Denoised(log_belief, loss, query.detach(), key.detach())

    def flops(self, slots: int) -> int:
        """Of `forward`'s matrix products, for one set. Training takes three times as many."""
        (width, layers, _), tokens = self.size, 2 * slots
        inputs = slots * width * ((2 + self.directions) * width + 2 * slots)
        blocks = layers * tokens * width * ((4 + 2 * MLP_RATIO) * width + 2 * tokens)
        head = (
            MATCH_SIZE * (tokens * width + (1 + MESSAGE_ROUNDS) * slots**2)
            + MESSAGE_ROUNDS * self.directions * slots**3
        )
        return 2 * (inputs + blocks + head)


def passed(sent: Tensor, context: Context) -> Tensor:
    """The messages [B, D, S, E] that come of the beliefs that the slots send."""
    return (context.indices.from_neighbours(sent @ context.pair_odds, context.frame_odds) + LEAST_ODDS).log()


def coordinates(board: Board) -> Tensor:
    """[B, S, ...]. Along each axis: waves over its length, the nearness of each end, and the size of a slot."""
    cell, length = board.cells[..., None], board.extent[..., None]
    waves = torch.cos(math.pi * (cell + 0.5) / length * torch.arange(1, FREQUENCIES + 1, device=board.device))
    return torch.cat([waves, (1 - cell).exp2(), (2 + cell - length).exp2(), (4 / length).expand_as(cell)], 3).flatten(2)


def norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])
