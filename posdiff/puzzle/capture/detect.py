"""Where a scrambled picture is cut. At a cut the colours jump, and the lines on its two sides are unalike."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from posdiff.core.limits import MIN_FOUND_SIDE
from posdiff.core.sets import Floats
from posdiff.puzzle.pieces import Pixels

_LINES_READ = 1024
_LEAST_JUMP = 0.35  # log of how many times the change beside it a cut must show
_SHARE_OF_CUTS = 0.75
_STANDING_OUT = 1.7
_DETAIL = 3  # px along a line, over which its changes are taken
_LEAST_DETAIL = 0.5  # levels; a line with less says nothing
_LEAST_LIKENESS, _UNLIKE = 0.3, 0.5  # within a piece; and the share of that which is left at a cut
_NOT_ALIKE, _MOST = 0.75, 0.6  # the most of it that is left at most jumps, if they are cuts
_UNRELATED = 0.1  # likewise, if every line is cut from the next
_LEAST_CUTS = 3  # to believe in a weaker sign than jumps that divide the picture


def sampled(lines: Pixels) -> Pixels:
    return lines[:, :: -(-lines.shape[1] // _LINES_READ)]


class CutFinder:
    """For cuts across the first axis. Entry i of `jumps` and `likeness` is of lines i and i + 1; NaN is no sign."""

    def __init__(self, pixels: Pixels) -> None:
        self.length, self.lines = len(pixels), sampled(pixels).astype(np.int16)

    @cached_property
    def jumps(self) -> Floats:
        lines = self.lines
        visible = lines[..., 3] > 0 if lines.shape[2] == 4 else np.ones(lines.shape[:2], bool)
        counted = visible[1:] & visible[:-1]
        # Logarithms, so that a cut through smooth sky counts as much as one through texture.
        steps = np.log(1 + np.abs(np.diff(lines[..., :3], axis=0)).mean(2))
        beside = (np.roll(steps, 2, 0) + np.roll(steps, -2, 0)) / 2  # two lines away, as compression smears a cut
        jumps: Floats = ((steps - beside) * counted).sum(1) / counted.sum(1).clip(min=1)
        return np.where(counted.any(1), jumps, np.nan)

    @cached_property
    def likeness(self) -> Floats:
        """The cosine of the lines' changes, apart from what all lines share, such as a horizon or rows of print."""
        changes = (self.lines[:, _DETAIL:, :3] - self.lines[:, :-_DETAIL, :3]).reshape(self.length, -1)
        sizes = np.abs(changes, dtype=np.float32)
        detail = np.copysign(np.sqrt(sizes), changes)  # roots, so that a few strong edges do not drown the rest
        shared = detail.mean(0)
        detail -= np.outer(detail @ shared / max(shared @ shared, 1e-6), shared)
        norms = np.where(sizes.sum(1) > _LEAST_DETAIL * sizes.shape[1], np.linalg.norm(detail, axis=1) + 1e-6, np.nan)
        return np.einsum("ij,ij->i", detail[1:], detail[:-1]) / (norms[1:] * norms[:-1])

    def piece_length(self, choices: Iterable[int], wary: bool = False) -> int | None:
        """The least choice at whose multiples nearly all cuts show. One that leaves no remainder comes first.

        Others need a clearer sign; and so do all, if `wary`.
        """
        lengths = sorted(length for length in choices if MIN_FOUND_SIDE <= length <= self.length // 2)
        if not lengths:
            return None
        exact, likeness = [length for length in lengths if self.length % length == 0], self.likeness
        others = [length for length in lengths if self.length % length and self.length // length >= _LEAST_CUTS]

        def shows(length: int) -> bool:
            """JPEG's blocks jump too, but the lines beside their edges are still alike."""
            jumps = _all_jump(self.jumps[length - 1 :: length])
            return (jumps and not _share_unlike(likeness, length, _NOT_ALIKE) < _MOST) or _all_unlike(likeness, length)

        def stands_alone(length: int) -> bool:
            """Lines of print and rules recur too, but they have two edges, or blanks between them."""
            cuts, *others = (_median(self.jumps[phase::length]) for phase in np.roll(range(length), 1))
            has_blanks = any(np.isnan(likeness[phase::length]).all() for phase in range(length))
            return not has_blanks and cuts > _STANDING_OUT * np.nanmax(others)

        found = [length for length in exact if shows(length) and (not wary or stands_alone(length))]
        return next(iter(found or (length for length in others if shows(length) and stands_alone(length))), None)

    def strip_width(self, across: "CutFinder") -> int | None:
        """Of strips that are too thin for a jump to stand out from the lines beside it."""
        if min(self.length, across.length) < 2 * MIN_FOUND_SIDE:
            return None
        likeness, usual = self.likeness, _median(across.likeness)
        if usual > _LEAST_LIKENESS and max(_median(likeness[::2]), _median(likeness[1::2])) < _UNRELATED * usual:
            return 1
        return next((width for width in range(2, MIN_FOUND_SIDE) if _all_unlike(likeness, width)), None)


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _all_jump(jumps: Floats) -> bool:
    places, count = np.flatnonzero(~np.isnan(jumps)) + 1, len(jumps) + 1
    jumps = jumps[places - 1]
    if len(jumps) == 0 or (jumps > _LEAST_JUMP).mean() < _SHARE_OF_CUTS:
        return False
    # JPEG's blocks show too, but then every so-manyth line stands out from the others.
    coarser = (places % every == 0 for every in range(2, count // 2 + 1) if count % every == 0)
    return not any(
        some.any() and not some.all() and np.median(jumps[some]) > _STANDING_OUT * np.median(jumps[~some])
        for some in coarser
    )


def _share_unlike(likeness: Floats, length: int, bound: float) -> float:
    """Of the cuts, those whose likeness is under `bound` times that within pieces. NaN if that says nothing."""
    at_cuts, within = likeness[length - 1 :: length], _median(np.delete(likeness, np.s_[length - 1 :: length]))
    known = at_cuts[~np.isnan(at_cuts)]
    is_telling = len(known) >= max(_LEAST_CUTS, len(at_cuts) / 3) and within > _LEAST_LIKENESS
    return float((known < bound * within).mean()) if is_telling else np.nan


def _all_unlike(likeness: Floats, length: int) -> bool:
    """Print is mostly blank, so its cuts hardly jump; but letters break off there."""
    return _share_unlike(likeness, length, _UNLIKE) >= _SHARE_OF_CUTS
