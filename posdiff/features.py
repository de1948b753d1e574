"""What an encoder hands on."""

from typing import NamedTuple

from torch import Tensor


class SideCodes(NamedTuple):
    """Per piece and side (right, down, left, up as given), so each is [total, 4, ...].

    `query[s] . key[t]` is the squared error of side s's prediction of side t's border.
    """

    query: Tensor
    key: Tensor
    gain: Tensor
    bias: Tensor


class Features(NamedTuple):
    vectors: Tensor  # [total, width]; with `sides`, a quarter of the width for each side
    sides: SideCodes | None = None
