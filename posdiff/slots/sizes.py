"""The five sizes. With the `piece` encoder they have about 1M, 10M, 100M, 400M and 2B parameters."""

from typing import Literal, NamedTuple

SizeName = Literal["tiny", "small", "base", "large", "giant"]


class Size(NamedTuple):
    width: int
    layers: int
    head_size: int


SIZES: dict[SizeName, Size] = {
    "tiny": Size(width=128, layers=3, head_size=32),
    "small": Size(width=320, layers=6, head_size=64),
    "base": Size(width=768, layers=12, head_size=64),
    "large": Size(width=1280, layers=18, head_size=64),
    "giant": Size(width=2048, layers=40, head_size=64),
}
