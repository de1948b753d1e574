"""One set on its way into a shard."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Dropped(Exception):
    """Leaves an item out. The first argument is the reason under which it is counted; a second is a warning."""


class Content(NamedTuple):
    fields: dict[str, bytes]
    metadata: dict[str, Any]
    fingerprint: str  # equal for equal content, to find overlap between splits


class Item(NamedTuple):
    name: str  # one that comes again gets a number
    load: Callable[[], Content]  # runs in another process, so it must pickle
    group: str | None = None  # items of a group are not independent: they stay in one split, and are resampled together
    files: tuple[Path, ...] = ()  # that `load` reads. If one changes, a resumed run packs the item again.
