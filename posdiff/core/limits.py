"""Sizes above which input is refused. docs/data.md states them."""

from posdiff.core.errors import InputError

MAX_PIXELS = 150_000_000
MAX_PIECES = 32_768
MAX_CLASSICAL_PIECES = 4_096
MAX_GRID_SIDE = 512
MIN_PIECE_SIDE = 4  # but a strip may be any width
MIN_FOUND_SIDE = 8  # of pieces whose cuts are found in a picture, and not told
MAX_SENTENCES = 512
MAX_ORDERS = 100  # listed for one sequence
MAX_SENTENCE_CHARACTERS = 20_000
MAX_RECORD_BYTES = 256 * 2**20
MAX_TEXT_FILE_BYTES = 2 * 2**30
MAX_ZIP_BYTES, MAX_ZIP_FILES = 2 * 2**30, 100_000
MAX_CONFIG_BYTES = 4 * 2**20
MAX_CONFIG_VALUES = 100_000

LARGE_PUZZLE = 1_600  # pieces; beyond it nothing may take N x N memory, and progress is shown


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is above the limit of {limit:,}")
