"""Divides items into splits: by seeded shares, or by lists of names."""

import math
import random
import re
import unicodedata
from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from posdiff.core.errors import InputError
from posdiff.io.console import log
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.pack.spool import Spool
from posdiff.io.text import read_text

_USUAL_NAMES = ("train", "val", "test")


def _checked_names(names: Sequence[str]) -> Sequence[str]:
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]+", name) for name in names):
        raise InputError(f"splits need different plain names, not {', '.join(map(repr, names))}")
    return names


def parse_shares(text: str) -> dict[str, float]:
    """`0.8,0.1,0.1`, or `train=4500,val=490`: the numbers are proportions."""
    parts = [part.strip().rpartition("=") for part in text.split(",")]
    try:
        names = [name.strip() or _USUAL_NAMES[index] for index, (name, _, _) in enumerate(parts)]
        shares = [float(number) for _, _, number in parts]
    except (IndexError, ValueError):
        shares = []
    if not shares or not all(0 < share < math.inf for share in shares):
        raise InputError(f"--split takes positive shares such as 0.8,0.1,0.1 or train=9,val=1, not {text!r}")
    return dict(zip(_checked_names(names), shares, strict=True))


def split_by_shares(spool: Spool, shares: Mapping[str, float], seed: int | None) -> None:
    """Groups stay whole. Without a seed, the splits follow each other in the order of the input."""
    order = array("q", spool.group_leaders())
    if seed is not None:
        random.Random(seed).shuffle(order)
    ends = dict(zip(shares, accumulate(shares.values()), strict=True))
    placed, scale = 0, sum(shares.values()) / max(spool.size, 1)
    for group in map(spool.group_of, order):
        middle = (placed + len(group) / 2) * scale
        spool.assign(next(name for name, end in ends.items() if middle <= end), group)
        placed += len(group)


def parse_lists(options: Sequence[str]) -> dict[str, Path]:
    pairs = [option.partition("=") for option in options]
    if not all(path for _, _, path in pairs):
        raise InputError("--list takes SPLIT=FILE, such as train=train_names.txt")
    _checked_names([name for name, _, _ in pairs])
    return {name: Path(path) for name, _, path in pairs}


def _absent() -> Content:
    raise Dropped("listed, but absent")


def split_by_lists(spool: Spool, lists: Mapping[str, Path], encoding: str | None, skip_absent: bool | None) -> None:
    """A list has one name a line: an item's whole name, or else the bare file name of any number of items.

    `skip_absent` is None for a command that has no --skip-bad.
    """
    for split, path in lists.items():
        repeated = set()
        for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
            if not (name := unicodedata.normalize("NFC", line.strip()).replace("\\", "/").removeprefix("./")):
                continue
            if not (found := spool.named(name)):
                problem = f"{path}, line {number}: nothing in the input is named {name!r}"
                if not skip_absent:
                    raise InputError(problem + ("" if skip_absent is None else " (--skip-bad leaves such names out)"))
                log.warning(problem)
            repeated |= {name} if len(found) > 1 else set()
            spool.assign(split, found or [spool.add(Item(name, _absent))])
        if repeated:
            log.info(f"{path}: {len(repeated)} name(s) match more than one sample, and every match is taken")
