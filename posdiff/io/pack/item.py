"""One set on its way into a shard."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Dropped(Exception):
    """Leaves an item out. The message is the reason under which it is counted."""


class Content(NamedTuple):
    fields: dict[str, bytes]
    metadata: dict[str, Any]
    fingerprint: str  # equal for equal content, to find overlap between splits


class Item(NamedTuple):
    name: str
    group: str  # items of a group are not independent: they stay in one split, and are resampled together
    load: Callable[[], Content]  # runs on a worker thread
