"""The classical solvers' measures, against NumPy twins written from their definitions."""

import numpy as np
import pytest
from skimage.color import rgb2lab

from posdiff.puzzle.baselines.classical import cielab
from posdiff_kernels import _C
from support import puzzle

DUMMY_GRADIENTS = np.vstack([np.zeros(3), np.ones(3), -np.ones(3), np.eye(3), -np.eye(3)])


def prediction_errors(left, right):
    return np.abs(2 * left[:, -1] - left[:, -2] - right[:, 0])


def mahalanobis(left, right):
    inside = left[:, -1] - left[:, -2]
    spread = np.vstack([inside - inside.mean(0), DUMMY_GRADIENTS])
    across = right[:, 0] - left[:, -1] - inside.mean(0)
    precision = np.linalg.inv(spread.T @ spread / (len(spread) - 1))
    return np.sqrt(np.einsum("pa,ab,pb->p", across, precision, across)).sum()


def from_both_sides(measure, left, right):
    return (measure(left, right) + measure(np.rot90(right, 2), np.rot90(left, 2))) / 2


TWINS = {
    "prediction_l1": lambda left, right: prediction_errors(left, right).sum(),
    "prediction_lpq": lambda *pair: (
        from_both_sides(lambda *two: (prediction_errors(*two) ** 0.3).sum(), *pair) ** (1 / 16 / 0.3)
    ),
    "mahalanobis_gradient": lambda *pair: from_both_sides(mahalanobis, *pair),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(("piece", "rotation"), [("9x14", False), (10, True)])
def test_measure_equals_its_twin(name, piece, rotation):
    pieces = puzzle("2x3", piece).given.elements.astype(float)
    expected = np.full((24, 24), np.inf)
    for side, mate in np.ndindex(24, 24):
        if side // 4 != mate // 4 and (rotation or (side + 2) % 4 == mate % 4):
            expected[side, mate] = TWINS[name](np.rot90(pieces[side // 4], side), np.rot90(pieces[mate // 4], mate + 2))
    np.testing.assert_allclose(getattr(_C, name)(pieces, rotation), expected, rtol=1e-4)


def test_cielab_is_scikit_images():
    pixels = np.random.default_rng(0).integers(256, size=(2, 40, 40, 3), dtype=np.uint8) >> np.uint8([[[[0]]], [[[4]]]])
    np.testing.assert_allclose(cielab(pixels), rgb2lab(pixels), atol=1e-3)
