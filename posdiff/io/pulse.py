"""Signs of life, for training's watchdog. Loader workers are forked, and so share the count."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

_beats = memoryview(mmap.mmap(-1, 8)).cast("Q")
_slow_phases = 0


def beat() -> None:
    _beats[0] += 1


def count() -> int:
    if _slow_phases:
        beat()
    return _beats[0]


@contextmanager
def slow_phase() -> Iterator[None]:
    """Work that may rightly take hours with nothing to report."""
    global _slow_phases
    _slow_phases += 1
    try:
        yield
    finally:
        _slow_phases -= 1
        beat()
