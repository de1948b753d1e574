"""The margin round a puzzle and the lines between its pieces, as screenshots have them."""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.limits import MIN_FOUND_SIDE
from posdiff.core.sets import Floats
from posdiff.puzzle.capture.detect import sampled
from posdiff.puzzle.pieces import Pixels

Box = tuple[slice, slice]

TOLERANCES = (2, 12, 32)  # levels by which one colour may vary: saved without loss, and compressed
_PLAIN = 0.9  # the share of a line that must have the colour
_BROKEN_OFF = 0.6  # and the most of the next line that may. A sky or a page's margin fades out; a border does not.
_PROBE = 5  # px between those that are compared to find the plainest line
_BORDERS = 3  # one inside another


def _has_colour(pixels: Pixels, colour: Floats, tolerance: int) -> NDArray[np.bool_]:
    low, high = (np.clip(colour + change, 0, 255).astype(np.uint8) for change in (-tolerance, tolerance))
    return np.logical_and.reduce(
        [
            (channel >= least) & (channel <= most)
            for channel, least, most in zip(np.moveaxis(pixels, -1, 0), low, high, strict=True)
        ]
    )


def inside_margins(pixels: Pixels, tolerance: int) -> Box:
    corner, view = np.zeros(2, int), pixels
    for _ in range(_BORDERS):
        if (box := _inside_one_border(view, tolerance)) is None:
            break
        corner, view = corner + np.array([box[0].start, box[1].start]), view[box]
    return slice(corner[0], corner[0] + view.shape[0]), slice(corner[1], corner[1] + view.shape[1])


def _inside_one_border(pixels: Pixels, tolerance: int) -> Box | None:
    for line in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]):
        if _has_colour(line, colour := np.median(line, 0), tolerance).mean() < _PLAIN:
            continue
        plain = _has_colour(pixels, colour, tolerance)
        rows, cols = (np.flatnonzero(plain.mean(axis) < _PLAIN) for axis in (1, 0))
        if min(len(rows), len(cols)) < MIN_FOUND_SIDE:
            continue
        inner = plain[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        top, bottom, left, right = (
            edge.mean() <= _BROKEN_OFF for edge in (inner[0], inner[-1], inner[:, 0], inner[:, -1])
        )
        box = (
            slice(rows[0] * top, rows[-1] + 1 if bottom else len(plain)),
            slice(cols[0] * left, cols[-1] + 1 if right else plain.shape[1]),
        )
        if plain[box].shape != plain.shape:
            return box
    return None


def between_gutters(lines: Pixels, tolerance: int) -> list[range] | None:
    """The lines of each piece down the first axis, if plain lines of one colour part them evenly."""
    lines = sampled(lines)
    plainest = np.abs(np.diff(lines[:, ::_PROBE].astype(np.int16), axis=1)).sum((1, 2)).argmin()
    share = _has_colour(lines, np.median(lines[plainest], 0), tolerance).mean(1)
    starts, stops = np.flatnonzero(np.diff(share < _PLAIN, prepend=False, append=False)).reshape(-1, 2).T
    if len(starts) < 2:
        return None
    sizes, gaps = stops - starts, starts[1:] - stops[:-1]
    is_even = np.ptp(sizes) <= 1 and np.ptp(gaps) <= 1 and sizes.min() >= max(MIN_FOUND_SIDE, gaps.max() + 1)
    if not is_even or np.r_[share[starts[1:]], share[stops[:-1] - 1]].mean() > _BROKEN_OFF:
        return None
    return [range(start, start + sizes.min()) for start in starts]
