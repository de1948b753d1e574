"""Signs of progress, for training's watchdog. Loader workers are forked, and so share the count."""

import mmap
import time

_beats = memoryview(mmap.mmap(-1, 8)).cast("Q")


def beat() -> None:
    _beats[0] += 1


def count() -> int:
    return _beats[0]


def pause(seconds: float) -> None:
    """A wait of known length is no hang."""
    for left in range(int(seconds), -1, -1):
        time.sleep(1 if left else seconds % 1)
        beat()
