"""x_0 as the least-squares layout of springs along likely seams. It works in cells, so any grid fits."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.limits import LARGE_PUZZLE
from posdiff.core.method import DenoiserConfig
from posdiff.core.section import setting
from posdiff.core.sets import Floats
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import HEAD_SIZE, SetTransformer
from posdiff.nn.encoder import Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ragged import Packing
from posdiff.puzzle.seams.adjacency import on_host
from posdiff.puzzle.seams.blanks import mates_to_keep
from posdiff.puzzle.seams.candidates import SideFeatures
from posdiff.puzzle.seams.evidence import SeamEvidence
from posdiff.puzzle.seams.layout import SOLVES, SpringLayout, SpringSettings, spring_settings
from posdiff.puzzle.seams.places import log_places, placing_loss
from posdiff.puzzle.seams.probabilities import LOOP_ROUNDS
from posdiff.puzzle.seams.scores import SeamScores, likely_seams, listed_seams, seam_loss
from posdiff.puzzle.seams.sides import directions_of
from posdiff.puzzle.seams.turns import estimate_turns

_PLACING_WEIGHT = 0.2
_ANCHOR_STIFFNESS = 0.9  # per unit of position squared, before the network's say
_ANCHOR_RANGE = 8.0  # in e-folds
_USUAL_SIDE = 8  # cells


class SeamConfig(DenoiserConfig):
    kind: Literal["seam"] = "seam"
    width: int = setting(64, "Of the set Transformer.", gt=0, multiple_of=HEAD_SIZE)
    layers: int = setting(1, "Its depth.", ge=0)
    candidates: int = setting(16, "Mates kept per side in training; three times as many in solving.", ge=2)
    places: int = setting(0, "Cosine terms in which a piece says where it is likely to lie, for the search.", ge=0)

    builds_layout = True

    def build(self, setting: Setting) -> "SeamHead":
        if setting.dims != 2:
            raise InputError("the seam denoiser solves puzzles, not sequences")
        return SeamHead(self, setting)


class Seams(NamedTuple):
    scores: SeamScores
    turns: Tensor
    embedded: Tensor
    traits: Tensor  # [total, 2]: the size of each piece's puzzle, and how much of it is missing
    layout: SpringLayout
    log_place: Tensor | None


class SeamHead(Denoiser):
    has_adjacency = True

    def __init__(self, config: SeamConfig, setting: Setting) -> None:
        super().__init__()
        self.keep, self.schedule, self.backend = config.candidates, setting.schedule, setting.backend
        self.loops = nn.Linear(1, 2 * LOOP_ROUNDS)
        self.facing = nn.Linear(setting.width // 4, 4)
        self.embed = nn.Linear(setting.width, config.width)
        self.state = nn.Linear(3, config.width)
        self.together = SetTransformer(config.width, config.layers, setting.backend)
        self.anchor = nn.Linear(config.width, 4)
        last = nn.Linear(32, SOLVES * len(SpringSettings._fields))
        self.knobs = nn.Sequential(nn.Linear(4, 32), nn.GELU(), last)  # stored weights have this name
        for parameter in (*self.loops.parameters(), *last.parameters()):
            nn.init.zeros_(parameter)
        self.place = nn.Linear(config.width, 2 * config.places) if config.places else None

    def capturable(self, seams: Seams) -> bool:
        return seams.layout.springs.direct

    def condition(self, features: Features | SideFeatures, batch: SetBatch, turns: Tensor | None = None) -> Seams:
        if not isinstance(features, SideFeatures):
            raise InputError("the seam denoiser needs encoder.kind=border")
        with full_precision(batch.device):
            usual = self.keep if self.training else 3 * self.keep
            keeps = [usual if self.training else mates_to_keep(one, usual) for one in batch.sets]
            codes, candidates = listed_seams(features, batch, keeps, self.backend)
            likely = likely_seams(candidates, batch, self.loops, self.backend)

            by_side = features.vectors.float().view(batch.packing.total, 4, -1)
            log_facing = self.facing(by_side.flatten(0, 1)).log_softmax(1)
            if turns is None:
                turns = estimate_turns(batch, likely, log_facing)
            directions = directions_of(turns)
            layout = SpringLayout(batch, likely, directions, self.backend)
            upright = torch.zeros_like(by_side).scatter(1, directions[..., None].expand_as(by_side), by_side)
            embedded = self.embed(upright.flatten(1))
            log_place = None
            if self.place is not None:
                coefficients = self.place(self.together(embedded, _attention_groups(batch.packing)))
                log_place = log_places(coefficients.unflatten(1, (2, -1)), batch)
        scores = SeamScores(batch, codes, candidates, likely, log_facing)
        return Seams(scores, turns, embedded, _traits(batch), layout, log_place)

    def forward(self, x_t: Tensor, t: Tensor, seams: Seams) -> list[Tensor]:
        packing, layout = seams.scores.batch.packing, seams.layout
        with full_precision(x_t.device):
            # cell = centre + reach position; and x_t / signal = x_0 + noise, of variance (1 - alpha_bar) / alpha_bar
            alpha_bar, reach = self.schedule.level(t, packing), seams.scores.batch.extent / 2
            signal, noisiness, reach_squared = alpha_bar.sqrt(), (1 - alpha_bar) / alpha_bar, reach.square()
            seen = torch.addcmul(layout.centre, reach, x_t / signal)

            state = self.state(torch.cat([x_t * signal, alpha_bar], 1))
            guess, log_pull = self.anchor(self.together(seams.embedded + state, _attention_groups(packing))).chunk(2, 1)
            guess = guess.tanh()
            pull = log_pull.clamp(-_ANCHOR_RANGE, _ANCHOR_RANGE).exp() * (_ANCHOR_STIFFNESS / reach_squared)
            anchors = layout.pins.plus(pull, torch.addcmul(layout.centre, reach, guess))

            settings = self._spring_settings(alpha_bar, noisiness, seams.traits)
            cells = torch.stack(layout.drafts(seen, noisiness * reach_squared, anchors, settings))
            return [guess, *(cells - layout.centre) / reach]

    def _spring_settings(self, alpha_bar: Tensor, noisiness: Tensor, traits: Tensor) -> list[SpringSettings]:
        """They follow the puzzle's traits and the noise, as half the log of its deviation in cells."""
        noise = torch.add((noisiness * (_USUAL_SIDE / 2) ** 2).log(), traits[:, :1], alpha=2) / 4
        return spring_settings(self.knobs(torch.cat([noise, alpha_bar, traits], 1)))

    def extra_loss(self, seams: Seams, truth: Truth) -> Tensor:
        with full_precision(truth.slots.device):
            loss = seam_loss(seams.scores, truth)
            if seams.log_place is None:
                return loss
            return loss + _PLACING_WEIGHT * placing_loss(seams.log_place, truth.slots, seams.scores.batch)

    def adjacency(self, seams: Seams) -> list[SeamEvidence]:
        sets, cuts = seams.scores.batch.sets, seams.scores.batch.packing.offsets[1:-1]
        places: list[Floats | None] = [None] * len(sets)
        if seams.log_place is not None:
            by_set = zip(sets, np.split(seams.log_place.numpy(force=True), cuts), strict=True)
            places = [np.hstack([place[:, 0, : one.grid.rows], place[:, 1, : one.grid.cols]]) for one, place in by_set]
        return on_host(seams.scores, seams.turns, places)


def _attention_groups(packing: Packing) -> Packing:
    """Pieces attend to a part of a large puzzle, which is a fair sample of it as they come shuffled."""
    if max(packing.sizes) <= LARGE_PUZZLE:
        return packing
    parts = (np.array_split(np.arange(size), -(-size // LARGE_PUZZLE)) for size in packing.sizes)
    return Packing((len(part) for of_set in parts for part in of_set), packing.device)


def _traits(batch: SetBatch) -> Tensor:
    """Beyond the sizes met in training, the settings stay as they were there."""
    cells = np.array([one.grid.cells for one in batch.sets])
    size, missing = np.log(cells**0.5 / _USUAL_SIDE).clip(-1, 1), 1 - batch.packing.sizes / cells
    return batch.packing.spread(np.stack([size, 5 * missing], 1), torch.float32)  # a fifth missing counts as 1
