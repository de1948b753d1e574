"""Slot diffusion as a method: its settings, its loss, and how it solves."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.decoder import Adjacency
from posdiff.core.errors import InputError
from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.method import DecodingConfig, Parts, check_adjacency
from posdiff.core.section import setting
from posdiff.core.sets import ElementSet, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.hardware import full_precision, has_fast_bf16
from posdiff.nn.layer import layers_of
from posdiff.nn.trainable import Trainable, TrainableConfig
from posdiff.slots.board import Board
from posdiff.slots.learned_pairs import LearnedPairs
from posdiff.slots.network import Context, Denoised, SlotNetwork
from posdiff.slots.noise import noisy_state
from posdiff.slots.pairs import Odds, Pairs, PairTerm
from posdiff.slots.sampler import fix_surest, reverse_process
from posdiff.slots.sizes import SIZES, Size, SizeName
from posdiff.slots.solutions import drafts, places, solutions

_SLOTS_AT_ONCE_ON_A_CPU = 200


class SlotConfig(TrainableConfig, DecodingConfig):
    kind: Literal["slot_diffusion"] = "slot_diffusion"
    size: SizeName = setting("tiny", "For puzzles, about 1M, 10M, 100M, 400M or 2B parameters.")
    width: int | None = setting(None, "In place of the size's.", gt=0, multiple_of=32)
    layers: int | None = setting(None, "In place of the size's.", ge=0)
    empty_share: float = setting(0.5, "Of the training sets, which start with no slot filled.", ge=0, le=1)
    passes: int = setting(
        2, "Steps that each set is trained through. Later ones meet the network's own mistakes.", ge=1
    )
    steps: int = setting(16, "Of the reverse process, in solving.", ge=1)
    settled_above: float = setting(
        0.98, "A set needs no more steps once two in a row are this sure of every slot; 1 is never.", gt=0.5, le=1
    )
    precision: Literal["auto", "fp32"] = setting("auto", "Of the Transformer in solving: bf16 if the hardware has it.")

    sections = ("encoder",)
    solving = (*DecodingConfig.solving, "steps", "settled_above", "precision")

    @property
    def shape(self) -> Size:
        width, layers, head_size = SIZES[self.size]
        width = self.width or width
        return Size(width, layers if self.layers is None else self.layers, math.gcd(width, head_size))

    def build(self, parts: Parts) -> "SlotDiffusion":
        return SlotDiffusion(self, parts)


class SlotDiffusion(Trainable):
    def __init__(self, config: SlotConfig, parts: Parts) -> None:
        super().__init__()
        self.settings, self.task, self.decoder, self.backend = config, parts.task, parts.decoder, parts.backend
        self.encoder: Encoder = parts.encoder.for_width(config.shape.width).build(parts.backend)
        width = self.encoder.width + self.encoder.draft_width
        self.pairs: PairTerm = self.encoder.pair_term(parts.backend) or LearnedPairs(width, self.task.dims)
        self.network = SlotNetwork(config.shape, width, self.task.dims, parts.backend)
        self.passes = config.passes
        check_adjacency(self.decoder, self.pairs.has_adjacency)

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        """The belief's cross-entropy over a few steps of the reverse process, and the pair term's loss."""
        board = Board(batch, self.task)
        answer = board.answer(truth.slots)
        denoise = Denoising(self, board, truth.turns, board.looks_of(answer))
        state, share = noisy_state(answer, board, self.settings.empty_share)
        passes, losses = [denoise.pass_from(state)], []
        for _ in range(self.passes - 1):
            with nullcontext() if self.only_pass is None else torch.no_grad():
                log_belief, loss, *_ = passes[-1]()
            losses.append(loss)
            share = share + (1 - share) * torch.rand_like(share)
            passes.append(denoise.pass_from(fix_surest(log_belief, share, board).state))
        losses = [*losses, passes[-1]().loss] if self.only_pass is None else [passes[self.only_pass]().loss]
        slot_loss = (torch.stack(losses) * board.is_slot).sum() / self.passes
        pair_loss = torch.stack([self.pairs.loss(pairs, board, truth) for pairs in denoise.scored]).mean()
        return self.logged("slots", slot_loss) + self.logged("pairs", pair_loss * (len(losses) / self.passes))

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        found: dict[int, Solution] = {}
        graph = not self.encoder.draft_width and all(one.has_its_weights for one in layers_of(self).values())
        for group in _groups([one.grid.cells for one in batch.sets], batch.device):
            sets = [batch.sets[number] for number in group]
            is_large = sets[0].grid.cells > LARGE_PUZZLE
            found |= zip(
                group, [self._search_alone(*sets)] if is_large else self._sample(sets, orders, graph), strict=True
            )
        return [found[number] for number in range(len(batch.sets))]

    def _sample(self, sets: Sequence[ElementSet], orders: int, graph: bool) -> list[Solution]:
        board, settings, held = Board(self.pack(sets), self.task), self.settings, []
        in_bf16 = settings.precision == "auto" and has_fast_bf16(board.device) and self.backend != "triton"
        denoise = Denoising(self, board, in_bf16=in_bf16)
        for step in reverse_process(
            lambda x: denoise(x).log_belief, board, settings.steps, settings.settled_above, graph
        ):
            held.append(step.held.clone())
        pairs, adjacency = denoise.scored[0], None
        if self.decoder.needs_adjacency:
            # A search counts the pairs itself, so its prior is what the network made of the empty board without them.
            adjacency = self.pairs.adjacency(pairs, places(denoise.first.query, denoise.first.key, board, self.backend))
        return solutions(step.log_belief, held, pairs.turns, adjacency, board, self.decoder, orders)

    def _search_alone(self, given: ElementSet) -> Solution:
        """For a puzzle that is too large for a belief, whose memory is quadratic and whose messages are cubic."""
        if not self.decoder.needs_adjacency:
            raise InputError(f"a grid of over {LARGE_PUZZLE:,} cells needs the search: add method.decoder=refine")
        return self.decoder.search_alone(given, self.adjacency(given))

    @property
    def has_adjacency(self) -> bool:
        return self.pairs.has_adjacency

    @torch.no_grad()
    def adjacency(self, given: ElementSet) -> Adjacency:
        batch = self.pack([given])
        pairs = self.pairs.score(self.encoder(batch), Board(batch, self.task), None, None)
        return self.pairs.adjacency(pairs, [None])[0]


def _groups(slots: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """The sets that are solved together. A CPU gains little from many, and loses by waiting for the last to settle."""
    group: list[int] = []
    for number in sorted(range(len(slots)), key=slots.__getitem__):
        is_full = device.type == "cpu" and (len(group) + 1) * slots[number] > _SLOTS_AT_ONCE_ON_A_CPU
        if group and (is_full or slots[number] > LARGE_PUZZLE):
            yield group
            group = []
        group.append(number)
    yield group


class Denoising:
    """The model on one batch, as a function of the state.

    Elements are encoded once. An encoder that reads drafts also reads each later state, in its likeliest order.
    """

    context: Context
    first: Denoised

    def __init__(
        self, model: SlotDiffusion, board: Board, turns: Tensor | None = None, looks: Tensor | None = None,
        in_bf16: bool = False,
    ) -> None:  # fmt: skip
        self.model, self.board, self.turns, self.looks = model, board, turns, looks
        self.features: Features = model.encoder(board.batch)
        self.scored: list[Pairs] = []
        self.precision: Any = partial(torch.autocast, board.device.type, torch.bfloat16) if in_bf16 else nullcontext

    def __call__(self, state: Tensor) -> Denoised:
        is_first, denoised = not self.scored, self.pass_from(state)()
        if is_first:
            self.first = denoised
        return denoised

    def pass_from(self, state: Tensor) -> Callable[[], Denoised]:
        encoder = self.model.encoder
        if not self.scored:
            self._condition(F.pad(self.features.vectors, (0, encoder.draft_width)), None)
        elif encoder.draft_width:
            ranks = drafts(state, self.board)
            vectors = torch.cat([self.features.vectors, encoder.read_draft(self.board.batch, ranks)], 1)
            self._condition(vectors, self.board.tensor(np.concatenate(ranks)))
        return partial(self._run, state, self.context)

    def _run(self, state: Tensor, context: Context) -> Denoised:
        with self.precision():
            return self.model.network(state, context)

    def _condition(self, vectors: Tensor, ranks: Tensor | None) -> None:
        board, pair_term = self.board, self.model.pairs
        self.scored.append(pairs := pair_term.score(self.features._replace(vectors=vectors), board, self.turns, ranks))
        with full_precision(board.device):
            odds = Odds.of(*pair_term.chances(pairs, board), board)
        with self.precision():
            self.context = self.model.network.condition(board.padded(pairs.vectors), odds, board, self.looks)
