"""Sizes above which input is refused. docs/data.md states them."""

from posdiff.core.errors import InputError

MAX_PIXELS = 150_000_000
MAX_PIECES = 12_000
MAX_CLASSICAL_PIECES = 4_096
MAX_GRID_SIDE = 512
MIN_PIECE_SIDE = 8  # but a strip may be any width
MAX_SENTENCES = 512
MAX_SENTENCE_CHARACTERS = 20_000
MAX_RECORD_BYTES = 256 * 2**20
MAX_TEXT_FILE_BYTES = 2 * 2**30


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is above the limit of {limit:,}")
