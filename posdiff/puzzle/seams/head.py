"""x_0 as the least-squares layout of springs along likely seams. It works in cells, so any grid fits."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.method import DenoiserConfig
from posdiff.core.section import setting
from posdiff.core.sets import Pictures, Share, Solution
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import HEAD_SIZE, SetTransformer
from posdiff.nn.encoder import Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.blanks import mates_to_keep
from posdiff.puzzle.seams.board import finish_board
from posdiff.puzzle.seams.candidates import Candidates, SideCodes, seam_candidates
from posdiff.puzzle.seams.heaps import sort_out
from posdiff.puzzle.seams.layout import SOLVES, Knobs, Layout, knobs_from
from posdiff.puzzle.seams.losses import matching_loss, scoring_loss
from posdiff.puzzle.seams.places import log_places, placing_loss
from posdiff.puzzle.seams.probabilities import (
    LOOP_ROUNDS,
    Probabilities,
    seam_probabilities,
)
from posdiff.puzzle.seams.search import Clues, tempered
from posdiff.puzzle.seams.shortlists import tiled_candidates
from posdiff.puzzle.seams.sides import directions_of, placed_mates
from posdiff.puzzle.seams.turns import estimate_turns
from posdiff_kernels.seam_scores import IMPOSSIBLE

_FACING_WEIGHT, _PLACING_WEIGHT = 0.05, 0.2
_ANCHOR_STIFFNESS = 0.9  # per unit of position squared, before the network's say
_ANCHOR_RANGE = 8.0  # in e-folds
_USUAL_SIDE = 8  # cells
_MISFIT, _EXTRA_WIDTH = 1e30, 16  # a squared error; and the columns that keep codes aligned


class SeamConfig(DenoiserConfig):
    kind: Literal["seam"] = "seam"
    width: int = setting(64, "Of the set Transformer.", gt=0, multiple_of=HEAD_SIZE)
    layers: int = setting(1, "Its depth.", ge=0)
    candidates: int = setting(16, "Mates kept per side in training; three times as many in solving.", ge=2)
    places: int = setting(0, "Cosine terms in which a piece says where it is likely to lie, for the search.", ge=0)
    islands: int = setting(
        0,
        "Searches that `refine` anneals and joins. Confidence is then of the cell. 0 is one plain search.",
        ge=0,
    )

    builds_layout = True
    finishes = True

    def build(self, setting: Setting) -> "SeamHead":
        if setting.dims != 2:
            raise InputError("the seam denoiser solves puzzles, not sequences")
        return SeamHead(self, setting)


class Seams(NamedTuple):
    batch: SetBatch
    codes: SideCodes
    candidates: Candidates
    likely: Probabilities
    log_facing: Tensor  # [sides, 4]: which way each side looks as if it faces
    turns: Tensor
    embedded: Tensor
    traits: Tensor  # [total, 2]: the size of each piece's puzzle, and how much of it is missing
    layout: Layout
    log_place: Tensor | None


class SeamHead(Denoiser):
    def __init__(self, config: SeamConfig, setting: Setting) -> None:
        super().__init__()
        self.keep, self.schedule, self.backend = config.candidates, setting.schedule, setting.backend
        self.islands = config.islands
        self.loops = nn.Linear(1, 2 * LOOP_ROUNDS)
        self.facing = nn.Linear(setting.width // 4, 4)
        self.embed = nn.Linear(setting.width, config.width)
        self.state = nn.Linear(3, config.width)
        self.together = SetTransformer(config.width, config.layers, setting.backend)
        self.anchor = nn.Linear(config.width, 4)
        last = nn.Linear(32, SOLVES * len(Knobs._fields))
        self.knobs = nn.Sequential(nn.Linear(4, 32), nn.GELU(), last)
        for parameter in (*self.loops.parameters(), *last.parameters()):
            nn.init.zeros_(parameter)
        self.place = nn.Linear(config.width, 2 * config.places) if config.places else None

    def capturable(self, seams: Seams) -> bool:
        return seams.layout.springs.direct

    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> Seams:
        if features.query is None:
            raise InputError("the seam denoiser needs encoder.kind=border")
        with full_precision(batch.device):
            codes = _with_lengths_kept_apart(SideCodes._make(features[1:]), batch)
            candidates = self._candidates(codes, batch)
            loops = self.loops(torch.ones(1, device=batch.device)).exp().view(LOOP_ROUNDS, 2)
            likely = seam_probabilities(candidates, batch, loops, self.backend)

            by_side = features.vectors.float().view(batch.packing.total, 4, -1)
            log_facing = self.facing(by_side.flatten(0, 1)).log_softmax(1)
            if turns is None:
                turns = estimate_turns(batch, likely, log_facing)
            directions = directions_of(turns)
            layout = Layout(batch, likely, directions, self.backend)
            upright = torch.zeros_like(by_side).scatter(1, directions[..., None].expand_as(by_side), by_side)
            embedded = self.embed(upright.flatten(1))
            log_place = None
            if self.place is not None:
                coefficients = self.place(self.together(embedded, _companies(batch.packing)))
                log_place = log_places(coefficients.unflatten(1, (2, -1)), batch)
        return Seams(batch, codes, candidates, likely, log_facing, turns, embedded, _traits(batch), layout, log_place)

    def _candidates(self, codes: SideCodes, batch: SetBatch) -> Candidates:
        usual = self.keep if self.training else 3 * self.keep
        keeps = [mates_to_keep(one, usual) if self.islands and not self.training else usual for one in batch.sets]
        problem = codes, batch.packing, [one.rotation for one in batch.sets], max(keeps)
        tiled = max(batch.packing.sizes) > LARGE_PUZZLE and codes.key.is_cpu and not torch.is_grad_enabled()
        found = tiled_candidates(*problem) if tiled else seam_candidates(*problem, self.backend)
        if min(keeps) == max(keeps):
            return found
        # No puzzle's answer may depend on the others in its batch.
        ranks = found.logits.argsort(1, descending=True).argsort(1)
        beyond = ranks >= batch.packing.tensor(np.repeat(keeps, 4 * np.array(batch.packing.sizes)))[:, None]
        return found._replace(logits=found.logits.masked_fill(beyond, IMPOSSIBLE))

    def forward(self, x_t: Tensor, t: Tensor, seams: Seams) -> list[Tensor]:
        packing, layout = seams.batch.packing, seams.layout
        with full_precision(x_t.device):
            # cell = centre + reach position; and x_t / signal = x_0 + noise, of variance (1 - alpha_bar) / alpha_bar
            alpha_bar, reach = self.schedule.level(t, packing), seams.batch.extent / 2
            signal, noisiness, reach_squared = alpha_bar.sqrt(), (1 - alpha_bar) / alpha_bar, reach.square()
            seen = torch.addcmul(layout.centre, reach, x_t / signal)

            state = self.state(torch.cat([x_t * signal, alpha_bar], 1))
            guess, log_pull = self.anchor(self.together(seams.embedded + state, _companies(packing))).chunk(2, 1)
            guess = guess.tanh()
            pull = log_pull.clamp(-_ANCHOR_RANGE, _ANCHOR_RANGE).exp() * (_ANCHOR_STIFFNESS / reach_squared)
            anchors = layout.pins.plus(pull, torch.addcmul(layout.centre, reach, guess))

            knobs = self._knobs(alpha_bar, noisiness, seams.traits)
            cells = torch.stack(layout.drafts(seen, noisiness * reach_squared, anchors, knobs))
            return [guess, *(cells - layout.centre) / reach]

    def _knobs(self, alpha_bar: Tensor, noisiness: Tensor, traits: Tensor) -> list[Knobs]:
        """They follow the puzzle's traits and the noise, as half the log of its deviation in cells."""
        noise = torch.add((noisiness * (_USUAL_SIDE / 2) ** 2).log(), traits[:, :1], alpha=2) / 4
        return knobs_from(self.knobs(torch.cat([noise, alpha_bar, traits], 1)))

    def extra_loss(self, seams: Seams, truth: Truth) -> Tensor:
        with full_precision(truth.slots.device):
            true_mates, touches = placed_mates(truth.slots, truth.turns, seams.batch)
            facing = F.nll_loss(seams.log_facing, directions_of(truth.turns).flatten(), reduction="sum")
            scoring = scoring_loss(seams.codes, seams.candidates, true_mates, touches)
            matching = matching_loss(seams.candidates, seams.likely.stages, true_mates, touches)
            loss = (scoring + matching + _FACING_WEIGHT * facing) / 4
            if seams.log_place is None:
                return loss
            return loss + _PLACING_WEIGHT * placing_loss(seams.log_place, truth.slots, seams.batch)

    def finish(self, solutions: list[Solution], seams: Seams, patience: int) -> list[Solution]:
        first, *_, last = seams.likely.stages
        # In one transfer, as a GPU is waited for at each.
        parts = (
            seams.candidates.logits,
            first.log_mate,
            last.log_mate,
            first.log_open[:, None],
            last.log_open[:, None],
        )
        table = torch.cat([*parts, seams.log_facing], 1).numpy(force=True)
        ends = np.cumsum([part.shape[1] for part in parts])
        logits, log_first, log_last, open_first, open_last, log_facing = np.split(table, ends, 1)
        log_mate, log_open = tempered(log_first, log_last), tempered(open_first, open_last)[:, 0]
        mates, turns = seams.likely.mates.numpy(force=True), seams.turns.numpy(force=True)
        log_place = None if seams.log_place is None else seams.log_place.numpy(force=True)
        finished = []
        for given, solution, start in zip(seams.batch.sets, solutions, seams.batch.packing.offsets, strict=False):
            own, sides = slice(start, start + len(given)), slice(4 * start, 4 * (start + len(given)))
            rows, cols = given.grid
            places = None if log_place is None else np.hstack([log_place[own, 0, :rows], log_place[own, 1, :cols]])
            clues = Clues(mates[sides] - 4 * start, logits[sides], log_mate[sides], log_open[sides], places)
            draft = replace(solution, turns=turns[own])
            finished.append(
                finish_board(given, draft, clues, log_last[sides], log_facing[sides], patience, self.islands)
            )
        return finished

    def sort_out(self, seams: Seams, pictures: Pictures) -> list[Share]:
        likely = seams.likely
        tensors = (
            seams.turns,
            likely.mates,
            tempered(likely.stages[0].log_mate, likely.stages[-1].log_mate),
            likely.logits,
        )
        return sort_out(seams.batch.sets[0], pictures, *(tensor.numpy(force=True) for tensor in tensors))


def _with_lengths_kept_apart(codes: SideCodes, batch: SetBatch) -> SideCodes:
    """Where oblong pieces may be upside down, more columns add a vast error between a long side and a short one."""
    if not any(oblong := [len(one.possible_turns) == 2 for one in batch.sets]):
        return codes
    extra = np.zeros((2, batch.packing.total, 4, _EXTRA_WIDTH), np.float32)
    for side in range(4):
        extra[0, :, side, side % 2] = _MISFIT * np.repeat(oblong, batch.packing.sizes)
        extra[1, :, side, 1 - side % 2] = 1
    query, key = (torch.cat(pair, 2) for pair in zip(codes[:2], batch.packing.tensor(extra), strict=True))
    return codes._replace(query=query, key=key)


def _companies(packing: Packing) -> Packing:
    """Pieces attend to a part of a large puzzle, which is a fair sample of it as they come shuffled."""
    if max(packing.sizes) <= LARGE_PUZZLE:
        return packing
    parts = (np.array_split(np.arange(size), -(-size // LARGE_PUZZLE)) for size in packing.sizes)
    return Packing((len(part) for own in parts for part in own), packing.device)


def _traits(batch: SetBatch) -> Tensor:
    """Beyond the sizes met in training, the knobs stay as they were there."""
    cells = np.array([one.grid.cells for one in batch.sets])
    size, missing = np.log(cells**0.5 / _USUAL_SIDE).clip(-1, 1), 1 - batch.packing.sizes / cells
    return batch.packing.spread(np.stack([size, 5 * missing], 1), torch.float32)  # a fifth missing counts as 1
