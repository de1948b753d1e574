"""The paper's three classical rivals. They need no training; csrc/classical holds the algorithms."""

import numpy as np

from posdiff.encoders.base import Frozen
from posdiff.errors import InputError
from posdiff.limits import MAX_CLASSICAL_PIECES, check_limit
from posdiff.sets import ElementSet, SetBatch, Solution
from posdiff_kernels import _C

# Each solver, and whether it compares colours in CIELAB.
CLASSICAL_SOLVERS = {
    "pomeranz": (_C.pomeranz, True),
    "gallagher": (_C.gallagher, False),
    "paikin-tal": (_C.paikin_tal, True),
}


class Classical:
    def __init__(self, name: str) -> None:
        self.name = name

    def frozen(self) -> list[Frozen]:
        return []

    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        return [self._solve(one) for one in batch.sets]

    def _solve(self, given: ElementSet) -> Solution:
        from skimage.color import rgb2lab

        check_limit(len(given), MAX_CLASSICAL_PIECES, f"pieces for '{self.name}'")
        if given.pins:
            raise InputError(f"'{self.name}' cannot pin pieces; a trained model can")
        place, in_lab = CLASSICAL_SOLVERS[self.name]
        pieces = np.asarray(given.elements, np.float32)
        return Solution(*place(rgb2lab(pieces / 255) if in_lab else pieces, *given.grid, given.rotation))
