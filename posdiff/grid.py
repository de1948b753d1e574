"""The cells that a set's elements go into."""

import re
import unicodedata
from typing import NamedTuple

from posdiff.errors import InputError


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
    def parse(cls, value: object, what: str = "a grid") -> "Grid":
        """Reads `12x16`, `12X16`, `12×16`, a pair, or one number for a square."""
        text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", unicodedata.normalize("NFKC", text))
        if not match or not all(int(number) for number in match.groups("1")):
            raise InputError(f"{what} is two positive whole numbers such as 12x16, not {value!r}")
        return cls(int(match[1]), int(match[2] or match[1]))
