"""Seams as the pair term of slot diffusion."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.sets import Floats
from posdiff.nn.batch import Truth
from posdiff.nn.hardware import full_precision
from posdiff.puzzle.seams.adjacency import on_host
from posdiff.puzzle.seams.blanks import mates_to_keep
from posdiff.puzzle.seams.candidates import Candidates, SideFeatures
from posdiff.puzzle.seams.evidence import SeamEvidence
from posdiff.puzzle.seams.probabilities import LOOP_ROUNDS, tempered
from posdiff.puzzle.seams.scores import SeamScores, likely_seams, listed_seams, seam_loss
from posdiff.puzzle.seams.sides import directions_of, take, turn
from posdiff.puzzle.seams.turns import estimate_turns
from posdiff.slots.board import Board
from posdiff.slots.pairs import Pairs, PairTerm
from posdiff_kernels.seam_scores import IMPOSSIBLE

_MATES_IN_TRAINING, _MATES_IN_SOLVING = 16, 48
_HIDDEN, _CORRECTION_SCALE = 64, 2
_SEAMS_AT_ONCE = 2**16  # bounds the memory of solving


class SeamPairs(PairTerm):
    has_adjacency = True

    def __init__(self, width: int, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.loops, self.facing = nn.Linear(1, 2 * LOOP_ROUNDS), nn.Linear(width // 4, 4)
        self.roles, self.correction = nn.Linear(width // 4, 4 * _HIDDEN), nn.Linear(_HIDDEN, 1)
        for parameter in (*self.loops.parameters(), *self.correction.parameters()):
            nn.init.zeros_(parameter)

    def score(self, features: SideFeatures, board: Board, turns: Tensor | None, ranks: Tensor | None) -> Pairs:
        batch = board.batch
        keeps = [_MATES_IN_TRAINING if self.training else mates_to_keep(one, _MATES_IN_SOLVING) for one in batch.sets]
        sides = features.vectors.float().view(4 * batch.packing.total, -1)
        with full_precision(batch.device):
            codes, candidates = listed_seams(features, batch, keeps, self.backend)
            candidates = candidates._replace(logits=self._corrected(sides, candidates))
            likely = likely_seams(candidates, batch, self.loops, self.backend)
            seams = SeamScores(batch, codes, candidates, likely, self.facing(sides).log_softmax(1))
        if turns is None:
            turns = estimate_turns(batch, likely, seams.log_facing)
        return Pairs(take(sides, _facing_each_way(turns)).flatten(1), turns, seams)

    def _corrected(self, sides: Tensor, candidates: Candidates) -> Tensor:
        """Only the listed seams can afford a network that sees both sides at once. It is the same from either:

        logit[s, t] += w . (h(s, t) + h(t, s)),    h(s, t) = silu(a[s] + b[t] + c[s] d[t])
        """
        roles, corrections = self.roles(sides), []
        rows = len(sides) if self.training else _SEAMS_AT_ONCE // candidates.mates.shape[1]
        for of_side, mates in zip(roles[:, None].split(rows), candidates.mates.split(rows), strict=True):
            (a_s, b_s, c_s, d_s), (a_t, b_t, c_t, d_t) = of_side.chunk(4, 2), take(roles, mates).chunk(4, 2)
            corrections.append(self.correction(F.silu(a_s + b_t + c_s * d_t) + F.silu(a_t + b_s + c_t * d_s))[..., 0])
        return candidates.logits + _CORRECTION_SCALE * torch.cat(corrections) * (candidates.logits > IMPOSSIBLE)

    def chances(self, pairs: Pairs, board: Board) -> tuple[Tensor, Tensor]:
        likely, sides = pairs.scores.likely, _facing_each_way(pairs.turns)
        first, *_, last = likely.stages
        mates, listed = take(likely.mates, sides), take(tempered(first.log_mate, last.log_mate).exp(), sides)
        faces_back = (
            take(directions_of(pairs.turns).flatten(), mates) == torch.arange(4, device=board.device)[:, None] ^ 2
        )
        pieces = mates // 4 - board.batch.packing.start_of[:, None, None]
        chances = listed.new_zeros(len(sides), 4, board.slots).scatter_add(2, pieces, listed * faces_back)
        is_open = take(tempered(first.log_open, last.log_open).exp(), sides)
        return board.padded(chances).transpose(1, 2), board.padded(is_open).mT

    def loss(self, pairs: Pairs, board: Board, truth: Truth) -> Tensor:
        with full_precision(board.device):
            return seam_loss(pairs.scores, truth)

    def adjacency(self, pairs: Pairs, places: Sequence[Floats | None]) -> list[SeamEvidence]:
        return on_host(pairs.scores, pairs.turns, places)


def _facing_each_way(turns: Tensor) -> Tensor:
    """[pieces, 4]: once a piece has turned t times, its side d + t faces direction d."""
    sides = torch.arange(4 * len(turns), device=turns.device).view(-1, 4)
    return turn(sides, turns[:, None])
