"""Whether confidence is a probability."""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.sets import Floats

_BINS = 10


def calibration_error(confidence: Floats, right: NDArray[np.bool_]) -> float:
    """The expected one: the gap between confidence and accuracy in each tenth of the scale, weighted by its share."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))
