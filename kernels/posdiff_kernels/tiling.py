"""How work on packed sets is cut into tiles. Plain Python: nothing here needs Triton."""

import json
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

TILE_ROWS = 64  # Hopper's warpgroup products need 64
# One warpgroup, as eight warps would span 128 rows. Without `maxnreg`, ptxas may spill to fit more programs in.
TILE_THREADS = {"num_warps": 4, "maxnreg": 255}
TIMED_LAUNCHES = Path(__file__).with_name("timed_launches.json")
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


def padded_tile_table(sizes: Sequence[int]) -> NDArray[np.int32]:
    """With empty tiles, up to the most that so many rows and sets could need."""
    table = tile_table(sizes)
    spare = sum(sizes) // TILE_ROWS + len(sizes) - len(table)
    return np.concatenate([table, np.tile(np.array([0, 0, 0, 1], np.int32), (spare, 1))])


def seam_tile_table(sizes: Sequence[int], rotations: Sequence[bool]) -> NDArray[np.int32]:
    """[tiles, 5]: a tile's first side and their count, its first mate and their count, and the stride of both.

    Side 4 * piece + d can meet any side of its set if pieces turn, and otherwise only those that face the other way.
    """
    tiles, start = [], 0
    for size, rotation in zip(sizes, rotations, strict=True):
        count, stride = (4 * size, 1) if rotation else (size, 4)
        for facing, row in product(range(stride), range(0, count, TILE_ROWS)):
            first_mate = start + (facing + 2) % stride
            tiles.append([start + facing + row * stride, min(TILE_ROWS, count - row), first_mate, count, stride])
        start += 4 * size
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


def launch_name(capability: int, dtype: torch.dtype, head_size: int, backward: bool) -> str:
    return f"sm_{capability} {str(dtype).removeprefix('torch.')} {head_size} {'backward' if backward else 'forward'}"


@cache
def timed_launches() -> dict[str, list[int]]:
    return json.loads(TIMED_LAUNCHES.read_text())


class Launch(NamedTuple):
    """Depends on the card, the dtype and the head sizes, and never on the batch."""

    block: int  # rows of the other side per loop step
    widest_chunk: int
    num_stages: int

    @classmethod
    def choose(cls, capability: int, dtype: torch.dtype, head_size: int, backward: bool) -> "Launch":
        """That which `benchmarks.tiles` found quickest, or else the largest blocks that spill no registers.

        Sums that grow in memory must not be read ahead: one stage.
        """
        if timed := timed_launches().get(launch_name(capability, dtype, head_size, backward)):
            return cls(*timed)
        if dtype == torch.float32:
            return cls(16, 16 if backward and head_size > 32 and capability < 90 else 32, 1)
        if head_size > 160:
            return cls(16, 64, 1)
        if head_size <= 64:
            if capability >= 90:
                return cls(32 if backward else 64, _WIDEST_CHUNK, 3)
            return cls(16 if backward and head_size > 32 else 32, _WIDEST_CHUNK, 2)
        return cls(16 if backward else 32, _WIDEST_CHUNK, 2)
