"""What slot diffusion knows of a set's slots."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Lattice(NamedTuple):
    """Where a set's slots lie, and who neighbours whom."""

    cells: NDArray[np.int64]  # [slots, axes]: each slot's place along each axis, from 0
    neighbours: NDArray[np.int64]  # [slots, directions], or -1. The second half of the directions opposes the first.

    @classmethod
    def regular(cls, lengths: tuple[int, ...]) -> "Lattice":
        """Slots in row-major order. For rows and columns, the directions are right, down, left and up."""
        cells = np.indices(lengths).reshape(len(lengths), -1).T
        onward = np.eye(len(lengths), dtype=np.int64)[::-1]
        beside = cells[:, None] + np.concatenate([onward, -onward])
        inside = ((beside >= 0) & (beside < lengths)).all(2)
        return cls(cells, np.where(inside, np.ravel_multi_index(tuple(beside.T), lengths, mode="clip").T, -1))
