"""Pictures that lie near one another in a story share their colours.

score = sum over pairs of likeness[e, f] / how many places they are apart
"""

import numpy as np
import torch
from PIL import Image

from posdiff.core.sets import ElementSet, Floats, Ints
from posdiff.sequence.encoders.likeness import likeness

_LEVELS = 8  # of each channel
_SAMPLES = 112, 112


def colour_likeness(given: ElementSet) -> Floats:
    """[elements, elements], from the Bhattacharyya coefficients of their histograms. Zero without a picture."""
    counts = np.array([_histogram(None if isinstance(one, str) else one[0]) for one in given.elements])
    return likeness(torch.from_numpy(np.sqrt(counts))[None])[0].numpy()


def colour_score(alike: Floats, slots: Ints) -> float:
    return float(np.triu(alike / np.abs(slots[:, None] - slots).clip(min=1)).sum())


def _histogram(image: Image.Image | None) -> Ints:
    if image is None:
        return np.zeros(_LEVELS**3, np.int64)
    pixels = np.asarray(image.resize(_SAMPLES, Image.Resampling.NEAREST).convert("RGB")).reshape(-1, 3)
    return np.bincount(pixels // (256 // _LEVELS) @ _LEVELS ** np.arange(3), minlength=_LEVELS**3)
