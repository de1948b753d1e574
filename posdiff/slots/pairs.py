"""The pair term: how likely each element is to lie beside each other, wherever on the board that is."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from posdiff.core.decoder import Adjacency
from posdiff.core.sets import Floats
from posdiff.nn.batch import Truth
from posdiff.slots.board import Board
from posdiff.slots.indices import opposite

_LEAST_OPEN = 1e-6


class Pairs(NamedTuple):
    vectors: Tensor  # [total, width]: the encoder's, as they are once each element stands upright
    turns: Tensor  # [total]: the quarter turns that stand it so
    scores: Any  # whatever the pair term's other methods need


class PairTerm(nn.Module):
    has_adjacency = False

    @abstractmethod
    def score(self, features: Any, board: Board, turns: Tensor | None, ranks: Tensor | None) -> Pairs:
        """
        Args:
            features: the encoder's.
            turns: [total]: the true ones, given in training.
            ranks: [total]: of the draft that the encoder read, if any.
        """

    @abstractmethod
    def chances(self, pairs: Pairs, board: Board) -> tuple[Tensor, Tensor]:
        """[B, D, E, E]: that the second element lies in that direction from the first. [B, D, E]: that none does.

        Both are zero for holes and padding.
        """

    @abstractmethod
    def loss(self, pairs: Pairs, board: Board, truth: Truth) -> Tensor:
        """Summed over the elements."""

    def adjacency(self, pairs: Pairs, places: Sequence[Floats | None]) -> Sequence[Adjacency]:
        """`places` are [elements, rows + cols]: the log chance of each row and column, were there no pair term."""
        raise NotImplementedError


class Odds(NamedTuple):
    """Chances, divided by what they would be if nothing were known."""

    chances: Tensor  # as they were given
    pairs: Tensor  # [B, D, E, E]: that the first element lies in that direction from the second
    frame: Tensor  # [B, D, E]: that the frame does

    @classmethod
    def of(cls, chances: Tensor, open_chances: Tensor, board: Board) -> "Odds":
        """To an element, a hole is as the frame. Beside the frame or another hole, a hole has even odds."""
        count, is_hole = board.is_element.sum(1)[:, None, None], board.is_hole[:, None].float()
        open_odds = open_chances * count / open_chances.sum(2, keepdim=True).clamp(min=_LEAST_OPEN)
        frame = open_odds + is_hole
        holes = is_hole[..., None] * frame[:, :, None] + opposite(open_odds)[..., None] * is_hole[:, :, None]
        return cls(chances, chances.mT * count[..., None] + holes, frame)
