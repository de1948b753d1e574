"""Pictures that follow one another look alike. That tells who is next to whom, and leaves the direction to the text.

likeness[e, f] = cos(e, f) - (mean cos(e, .) + mean cos(., f)) / 2,    over the other pictures of the set
logit[e, f]   += gain x likeness[e, f] / its spread in the set
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.nn.hardware import full_precision
from posdiff.slots.board import Board
from posdiff.slots.learned_pairs import LearnedPairs

_FIRST_GAIN = 0.2  # what fits picture books with no text
_LEAST_SPREAD = 0.01


class StoryFeatures(NamedTuple):
    vectors: Tensor  # [total, width]
    pictures: Tensor  # [total, width of the picture encoder]; zeros where there is none


def likeness(pictures: Tensor) -> Tensor:
    """[B, E, E], from [B, E, width]. Zero for an element with itself, or with no picture."""
    unit, is_seen = F.normalize(pictures.float(), dim=2), pictures.any(2)
    is_pair = is_seen[:, :, None] & is_seen[:, None] & ~torch.eye(unit.shape[1], dtype=torch.bool, device=unit.device)
    cosines = unit @ unit.mT * is_pair
    usual = cosines.sum(2, keepdim=True) / is_pair.sum(2, keepdim=True).clamp(min=1)
    centred = (cosines - (usual + usual.mT) / 2) * is_pair
    variance = centred.square().sum((1, 2), keepdim=True) / is_pair.sum((1, 2), keepdim=True).clamp(min=1)
    return centred * (variance + _LEAST_SPREAD**2).rsqrt()


class PicturePairs(LearnedPairs):
    def __init__(self, width: int) -> None:
        super().__init__(width, axes=1)
        self.gain = nn.Parameter(torch.tensor([_FIRST_GAIN]))

    def known(self, features: StoryFeatures, board: Board) -> Tensor:
        with full_precision(board.device):
            return self.gain * likeness(board.padded(features.pictures))[:, None]
