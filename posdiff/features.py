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
    """Flat, since ZeRO 3 sees only the top level of what a module returns."""

    vectors: Tensor  # [total, width]; with side codes, a quarter of the width for each side
    query: Tensor | None = None
    key: Tensor | None = None
    gain: Tensor | None = None
    bias: Tensor | None = None

    @property
    def sides(self) -> SideCodes | None:
        return None if self.query is None else SideCodes._make(self[1:])
