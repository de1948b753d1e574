"""How attention over packed sets is cut into tiles. Plain Python: nothing here needs Triton."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

TILE_ROWS = 64  # Hopper's warpgroup products need 64
_WIDEST_CHUNK = 128
_NARROWEST_CHUNK = 16


def tile_table(sizes: Sequence[int]) -> NDArray[np.int32]:
    """[tiles, 4]: the first and last-plus-one row of each tile, and of the sets that it touches.

    Small sets share a tile; a large one gets tiles of its own.
    """
    tiles: list[list[int]] = []
    start = 0
    for size in sizes:
        end = start + size
        if tiles and end - tiles[-1][2] <= TILE_ROWS:
            tiles[-1][1] = tiles[-1][3] = end
        else:
            tiles += [[row, min(row + TILE_ROWS, end), start, end] for row in range(start, end, TILE_ROWS)]
        start = end
    return np.array(tiles, dtype=np.int32)


class Chunks(NamedTuple):
    """A head as `whole` chunks of `width` and one of `tail` (or 0): 144 is 128 + 16, not 256."""

    width: int
    whole: int
    tail: int

    @classmethod
    def of(cls, head_size: int, widest: int = _WIDEST_CHUNK) -> "Chunks":
        width = max(_NARROWEST_CHUNK, min(widest, 1 << (head_size.bit_length() - 1)))
        count, rest = divmod(head_size, width)
        tail = max(_NARROWEST_CHUNK, 1 << (rest - 1).bit_length()) if rest else 0
        return cls(width, count + 1, 0) if tail == width else cls(width, count, tail)


class Launch(NamedTuple):
    """Depends on the card, the dtype and the head sizes, and never on the batch."""

    block: int  # rows of the other side per loop step
    widest_chunk: int
    num_warps: int
    num_stages: int

    @classmethod
    def choose(cls, capability: int, dtype: torch.dtype, head_size: int, backward: bool) -> "Launch":
        wide, single = head_size > 64, dtype == torch.float32
        if single or head_size > 256:
            return cls(16, 32 if single else 64, 8 if wide else 4, 1)
        if not wide:
            block = 32 if backward or (capability < 90 and head_size <= 32) else 64  # there, 64 spills registers
            return cls(block, _WIDEST_CHUNK, 4, 3 if capability >= 90 else 2)
        return cls(64 if capability >= 90 and not backward else 32, _WIDEST_CHUNK, 8, 2)
