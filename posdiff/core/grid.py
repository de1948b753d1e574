"""The cells that a set's elements go into, and the size of a piece."""

import re
import unicodedata
from typing import NamedTuple

from posdiff.core.errors import InputError


def _two_numbers(value: object, what: str) -> tuple[int, int]:
    """Reads `12x16`, `12X16`, `12×16`, a pair, or one number for a square."""
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", unicodedata.normalize("NFKC", text))
    if not match or not all(int(number) for number in match.groups("1")):
        raise InputError(f"{what} is two positive whole numbers such as 12x16, not {value!r}")
    return int(match[1]), int(match[2] or match[1])


class Grid(NamedTuple):
    """Rows x columns. A text is one row."""

    rows: int
    cols: int

    @property
    def cells(self) -> int:
        return self.rows * self.cols

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols}"

    @classmethod
    def parse(cls, value: object) -> "Grid":
        return cls(*_two_numbers(value, "a grid"))


class Size(NamedTuple):
    """Height x width, in pixels."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"

    def tiled(self, grid: Grid) -> "Size":
        return Size(grid.rows * self.height, grid.cols * self.width)

    @classmethod
    def parse(cls, value: object) -> "Size":
        return cls(*_two_numbers(value, "a piece size"))
