"""The paper's three classical rivals. They have no weights and need no torch; csrc/puzzle/classical holds them."""

from typing import Literal

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_CLASSICAL_PIECES, check_limit
from posdiff.core.method import Method, MethodConfig, Parts
from posdiff.core.section import setting
from posdiff.core.sets import Batch, ElementSet, Floats, Solution
from posdiff.puzzle.pieces import Pixels, widened
from posdiff_kernels import _C

# Each solver, and whether it compares colours in CIELAB.
_SOLVERS = {"pomeranz": (_C.pomeranz, True), "gallagher": (_C.gallagher, False), "paikin-tal": (_C.paikin_tal, True)}
_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]], np.float32
)
_LEAST_SIDE = 2  # px, to have a gradient
_D65_WHITE = np.array([0.95047, 1.0, 1.08883], np.float32)


def cielab(pixels: Pixels) -> Floats:
    """From sRGB, by the CIE's formulas. Importing scikit-image's would take longer than a solve."""
    levels = np.arange(256, dtype=np.float32) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = linear[pixels] @ _XYZ_FROM_RGB.T / _D65_WHITE
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)


class ClassicalConfig(MethodConfig):
    kind: Literal["classical"] = "classical"
    solver: Literal["pomeranz", "gallagher", "paikin-tal"] = setting(..., "Whose algorithm.")

    reads = ("piece",)

    def build(self, parts: Parts) -> "Classical":
        return Classical(self.solver)


class Classical(Method):
    def __init__(self, name: str) -> None:
        self.name = name

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [self._solve(one) for one in batch.sets]

    def _solve(self, given: ElementSet) -> Solution:
        check_limit(len(given), MAX_CLASSICAL_PIECES, f"pieces for '{self.name}'")
        if given.pins:
            raise InputError(f"'{self.name}' cannot pin pieces; a trained model can")
        (place, in_lab), pieces = _SOLVERS[self.name], np.asarray(given.elements)
        if len(given.possible_turns) == 2:
            raise InputError(f"'{self.name}' can turn only square pieces; a trained model can turn oblong ones")
        pieces = widened(pieces, _LEAST_SIDE)
        return Solution(*place(cielab(pieces) if in_lab else pieces, *given.grid, given.rotation))
