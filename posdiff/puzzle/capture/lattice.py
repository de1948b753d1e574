"""A board anywhere in a picture, whose cuts may fall between pixels.

Peaks that recur along each axis give lines. The board is the rectangle of their cells whose edges jump most.
"""

from itertools import islice, pairwise, product
from typing import NamedTuple

import numpy as np

from posdiff.core.grid import Grid
from posdiff.core.sets import Floats
from posdiff.puzzle.pieces import Pixels

LEAST_JUMP = 0.3  # as in `detect`: the log of how many times the change beside it an edge must show
_MOST_GAIN = 0.2  # under the loss by an edge that does not show, so that one strong line adds no row
_JPEG_BLOCK, _STRETCH, _LONGEST_PART = 8, 16, 48  # px
_FAINT = 2  # levels; added before the logarithm
_LESSER = 0.3  # the least height of a peak, of that of the one which it follows
_PEAKS, _NEXT_PEAKS = 128, 8  # that are read; and tried as the line that follows one
_COMBS = 6  # of each axis, that are crossed
_SLACK = 1.3  # px, by which a peak may miss its line
_LEAST_EDGES = 7  # those within a 2x3 board
_MOST_OBLONG, _LEAST_PITCH = 6, 12  # px
_WHOLE_PIXEL = 0.2
_GROUND_ROW, _GROUND_OF_PIECES = 0.8, 0.2  # shares of a row's pixels


class Board(NamedTuple):
    """Lines are in px from the picture's corner, so a line at 8 parts pixels 7 and 8."""

    rows: Floats
    cols: Floats
    evidence: float  # the sum over its edges of length x (jump - least jump)

    @property
    def grid(self) -> Grid:
        return Grid(len(self.rows) - 1, len(self.cols) - 1)

    @property
    def is_on_pixels(self) -> bool:
        """Whether its pieces are of one size, and share no pixel."""
        return all(
            np.abs(lines - lines.round()).max() < _WHOLE_PIXEL and np.ptp(np.diff(lines.round())) == 0
            for lines in (self.rows, self.cols)
        )


class Jumps:
    """Across the first axis. Entry i is of the line between rows i - 1 and i."""

    def __init__(self, pixels: Pixels) -> None:
        change = np.abs(np.diff(pixels[..., :3].astype(np.int16), axis=0)).sum(2, dtype=np.float32) / 3
        steps = np.pad(np.log(_FAINT + change), ((3, 3), (0, 0)), "reflect")
        jumps = np.pad(steps[3:-3] - (steps[1:-5] + steps[5:-1] + steps[:-6] + steps[6:]) / 4, ((1, 1), (0, 0)))
        blocks = jumps[_JPEG_BLOCK:-1:_JPEG_BLOCK]
        blocks -= max(0, np.quantile(blocks.mean(1), 0.4))  # so a puzzle with pieces of that size is left to `detect`
        self.length, self.sums = len(pixels), np.pad(jumps.cumsum(1), ((0, 0), (1, 0)))
        self.profile = self.sums[:, -1] / jumps.shape[1]
        # The edge of a window's panel must count for no more than a cut.
        self.shares = (np.diff(self.sums[:, ::_STRETCH]) / _STRETCH).clip(-2 * LEAST_JUMP, 2 * LEAST_JUMP).mean(1)

    def edges(self, lines: Floats, crossing: Floats) -> Floats:
        """[lines, cells]: length x (jump - least jump). The picture's own border says nothing."""
        parts = max(1, round((crossing[1] - crossing[0]) / _LONGEST_PART))
        exact = np.interp(np.arange((len(crossing) - 1) * parts + 1) / parts, range(len(crossing)), crossing)
        ends = exact.round().astype(int).clip(0, self.sums.shape[1] - 1)
        beside = (np.floor(lines + _WHOLE_PIXEL), np.ceil(lines - _WHOLE_PIXEL))
        sums = np.max([np.diff(self.sums[np.ix_(one.astype(int).clip(0, self.length), ends)]) for one in beside], 0)
        gains = np.minimum(sums - LEAST_JUMP * np.diff(ends), _MOST_GAIN * np.diff(ends))
        return gains.reshape(len(lines), -1, parts).sum(2) * ((lines > 1) & (lines < self.length - 1))[:, None]

    def peaks(self) -> tuple[Floats, Floats]:
        """Their places, between pixels, and their heights."""
        before, at, after = (self.profile[first : first + self.length - 1].clip(min=0) for first in range(3))
        tops = np.flatnonzero((at > before) & (at >= after))
        tops = tops[self.shares[1 + tops] > 0]
        tops = np.sort(tops[np.argsort(-self.shares[1 + tops])[:_PEAKS]])
        return 1 + tops + (after - before)[tops] / (before + at + after)[tops], self.shares[1 + tops]

    def combs(self) -> list[Floats]:
        """The likeliest sets of evenly spaced lines, each across the whole picture."""
        places, heights = self.peaks()
        found: dict[frozenset[int], tuple[float, float, float]] = {}
        for first in range(len(places)):
            rivals = np.flatnonzero(heights >= _LESSER * heights[first])
            for second in rivals[places[rivals] >= places[first] + _LEAST_PITCH - _SLACK][:_NEXT_PEAKS]:
                teeth = rivals[_followed(places[rivals], rivals.searchsorted([first, second]).tolist())]
                if frozenset(teeth) not in found:
                    pitch, phase = np.polyfit(range(len(teeth)), places[teeth], 1, w=heights[teeth])
                    found[frozenset(teeth)] = np.sort(heights[teeth] - heights.max() / 8)[:-1].sum(), phase, pitch
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        distinct = (
            one
            for at, one in enumerate(ranked)
            if not any(2 * len(one & other) > len(other) + 1 for other in ranked[:at])
        )
        return [self._lines(*found[teeth][1:]) for teeth in islice(distinct, _COMBS)]

    def is_spanned_by(self, lines: Floats) -> bool:
        return bool(max(abs(lines[0]), abs(lines[-1] - self.length)) < _SLACK)

    def _lines(self, phase: float, pitch: float) -> Floats:
        reach = max(_SLACK, pitch / 20)
        lines = np.arange((phase + reach) % pitch - reach, self.length + reach, pitch)
        on_pixels = round(lines[len(lines) // 2]) + round(pitch) * (np.arange(len(lines)) - len(lines) // 2)
        return (on_pixels if np.abs(on_pixels - lines).max() < _SLACK / 3 else lines).astype(float)


def _followed(places: Floats, teeth: list[int]) -> list[int]:
    """With every peak that carries their spacing on, in both directions."""
    for _ in range(2):
        while True:
            misses = np.abs(places - places[teeth[-1]] - (places[teeth[-1]] - places[teeth[0]]) / (len(teeth) - 1))
            if misses.min() > _SLACK:
                break
            teeth.append(int(misses.argmin()))
        teeth.reverse()
    return teeth


class BoardFinder:
    def __init__(self, pixels: Pixels) -> None:
        self.pixels, self.down, self.across = pixels, Jumps(pixels), Jumps(pixels.swapaxes(0, 1))

    def evidence(self, rows: Floats, cols: Floats) -> float:
        edges = self.down.edges(rows, cols), self.across.edges(cols, rows)
        return float(sum(one[1:-1].sum() + one[[0, -1]].clip(min=0).sum() for one in edges))

    def best(self) -> Board | None:
        boards = (self._within(*lines) for lines in product(self.down.combs(), self.across.combs()))
        if (board := max(filter(None, boards), key=lambda board: board.evidence, default=None)) is None:
            return None
        rows = _without_ground(self.pixels, board.rows, board.cols)
        return Board(rows, _without_ground(self.pixels.swapaxes(0, 1), board.cols, rows), board.evidence)

    def _within(self, rows: Floats, cols: Floats) -> Board | None:
        if min(len(rows), len(cols)) < 3 or abs(np.log(np.diff(rows)[0] / np.diff(cols)[0])) > np.log(_MOST_OBLONG):
            return None
        level, upright = self.down.edges(rows, cols), self.across.edges(cols, rows).T
        evidence, top, bottom, left, right = max(_rectangles(level, upright))
        within = np.r_[level[top + 1 : bottom, left:right].ravel(), upright[top:bottom, left + 1 : right].ravel()]
        if len(within) < _LEAST_EDGES or np.median(within) <= 0 or min(bottom - top, right - left) < 2:
            return None
        # A game may centre its board by whole cells. But a pitch between pixels fits all four borders only if the
        # board fills the picture, however faint its outer cuts are.
        fits = self.down.is_spanned_by(rows) and self.across.is_spanned_by(cols)
        if not fits or Board(rows, cols, evidence).is_on_pixels:
            rows, cols = rows[top : bottom + 1], cols[left : right + 1]
        return Board(rows.clip(0, self.down.length), cols.clip(0, self.across.length), evidence)


def _without_ground(pixels: Pixels, rows: Floats, cols: Floats) -> Floats:
    """A line of print beside the board may pass for its border. The row between is then the window's ground."""
    within = pixels[:, round(cols[0]) : round(cols[-1]), :3]
    ends, kept = rows.round().astype(int), np.ones(len(rows), bool)
    for outer, beyond in ((0, ends[0] - 1), (-1, ends[-1])):
        if len(rows) > 4 and 0 <= beyond < len(pixels):
            is_ground = np.abs(within - np.median(within[beyond], 0).astype(np.int16)).max(2) <= _FAINT
            shares = [is_ground[top:bottom].mean() for top, bottom in pairwise(ends)]
            kept[outer] = shares.pop(outer) < _GROUND_ROW or np.median(shares) > _GROUND_OF_PIECES
    return rows[kept]


def _rectangles(level: Floats, upright: Floats) -> list[tuple[float, int, int, int, int]]:
    """For each top line, the rectangle whose edges add up to most: that sum, and its top, bottom, left and right.

    Its own border may be hidden, as by a line between the pieces, so that never counts against it.
    """
    found = []
    for top in range(len(upright)):
        inner_sides, outer_sides = upright[top:].cumsum(0), upright[top:].clip(min=0).cumsum(0)  # by bottom line
        lines = level[top:-1].cumsum(0) - level[top] + level[top].clip(min=0) + level[top + 1 :].clip(min=0)
        before = np.pad((inner_sides[:, :-1] + lines).cumsum(1), ((0, 0), (1, 0)))
        starts = before + inner_sides - outer_sides
        sums = (before + outer_sides)[:, 1:] - np.minimum.accumulate(starts, 1)[:, :-1]
        height, last = map(int, np.unravel_index(sums.argmax(), sums.shape))
        found.append((float(sums.max()), top, top + height + 1, int(starts[height, : last + 1].argmin()), last + 1))
    return found
