"""Orders the frames of a clip, by the shortest path under a distance that counts how much of the picture has changed:

    distance = mean over pixels of sqrt |difference|

Squared differences hear only what moves most. The root also hears noise and light, which drift even in a still scene.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.method import Method, MethodConfig, Parts
from posdiff.core.section import setting
from posdiff.core.sets import Batch, ElementSet, Floats, Solution
from posdiff.sequence.arranging import PairScores, arranged

_SIZE = 128, 72  # px
_NOISE = 0.03  # in the usual distance to the nearest frame


class FramesConfig(MethodConfig):
    kind: Literal["frames"] = "frames"
    power: float = setting(0.5, "Of each pixel's difference; 2 gives the usual distance between pictures.", gt=0, le=2)

    reads = ("captioned image",)

    def build(self, parts: Parts) -> "Frames":
        return Frames(self.power)


class Frames(Method):
    has_direction = False

    def __init__(self, power: float) -> None:
        self.power = power

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        return [self._solve(given, orders) for given in batch.sets]

    def _solve(self, given: ElementSet, orders: int) -> Solution:
        if any(image is None for image, _ in given.elements):
            raise InputError("this model needs a picture for every element")
        apart = distances(greys([image for image, _ in given.elements]), self.power)
        scores = PairScores(np.pad(-apart / max(_usual_step(apart), 1e-3), (0, 1)), np.zeros_like(apart))
        return arranged(scores, given, _NOISE, orders, has_direction=False)


def greys(images: Sequence[Image.Image]) -> Floats:
    """[images, pixels]"""
    small = [image.convert("L").resize(_SIZE, Image.Resampling.BOX) for image in images]
    return np.array(small, np.float32).reshape(len(images), -1)


def distances(pixels: Floats, power: float) -> Floats:
    apart = np.zeros((len(pixels), len(pixels)))
    for index, one in enumerate(pixels):
        apart[index, :index] = (np.abs(pixels[:index] - one) ** power).mean(1) ** (1 / max(power, 1))
    return apart + apart.T


def _usual_step(apart: Floats) -> float:
    return float(np.sort(apart)[:, min(1, len(apart) - 1)].mean())
