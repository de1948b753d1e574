"""The chance that an element of a re-ranked order is in its place.

Its share of the orders that were read is too high, as the true order is often not among them. The proposer's
doubt tells when.
"""

import numpy as np
from scipy.special import expit

from posdiff.core.sets import Floats

# Fitted to the shipped model by bench/fit_text_confidence.py.
WEIGHTS = (-1.72, 1.1, 2.99, 1.09, -0.79)


def signs(share: Floats, proposer_confidence: Floats) -> Floats:
    """[elements, 5]: one, the share, how sure the proposer was of it and of all, and the log of their number."""
    own = (1, share, proposer_confidence, proposer_confidence.mean(), np.log(len(share)))
    return np.stack(np.broadcast_arrays(*own), 1)


def chances(found: Floats, weights: tuple[float, ...] = WEIGHTS) -> Floats:
    return expit(found @ weights)
