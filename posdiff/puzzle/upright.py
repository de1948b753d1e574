"""Which way up a picture stands. Seams cannot tell, so a linear probe reads DINOv2's features of each quarter turn."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posdiff.core.errors import InputError, first_line
from posdiff.core.sets import Floats
from posdiff.io.console import log
from posdiff.nn.backbones import TimmConfig, normalised, resized
from posdiff.puzzle.pieces import Pixels

BACKBONE = TimmConfig(
    model="vit_small_patch14_dinov2.lvd142m", revision="4610ca143709d58a633b6397a74412c2c3842454", size=140, frozen=True
)
PROBE = Path(__file__).parents[1] / "weights/upright.npy"
_LAYERS = [7, 9, 11]


@cache
def _network() -> Any:
    try:
        return BACKBONE.create(pretrained=True).eval()
    except InputError as error:
        return log.warning(f"which way is up is only a guess: {first_line(error)}")


@torch.no_grad()
def features(picture: Pixels) -> Floats | None:
    """[4, width], for each quarter turn: the class token, the mean patch, and the upper half less the lower."""
    if (network := _network()) is None:
        return None
    (image,) = resized([picture[None]], BACKBONE.size, torch.device("cpu"))
    views = normalised(torch.stack([image.rot90(quarters, (1, 2)) for quarters in range(4)]), network)
    layers = network.forward_intermediates(
        views, _LAYERS, return_prefix_tokens=True, norm=True, intermediates_only=True
    )
    halves = [(token[:, 0], *(half.mean((2, 3)) for half in patches.chunk(2, 2))) for patches, token in layers]
    return (
        torch.cat([torch.cat([token, upper + lower, upper - lower], 1) for token, upper, lower in halves], 1)
        .float()
        .numpy()
    )


def most_upright(picture: Pixels, choices: list[int]) -> int:
    """Of these quarter turns. The first, if the backbone cannot be had."""
    if len(choices) == 1 or (found := features(picture)) is None:
        return choices[0]
    return max(choices, key=(found @ np.load(PROBE)).__getitem__)
