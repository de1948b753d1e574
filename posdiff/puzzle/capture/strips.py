"""Scans of a shredded page, as straight strips of one size. They may have a background, or transparency."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posdiff.core.grid import Grid, Size
from posdiff.io.rasters import Form, Values
from posdiff.puzzle.capture.scrambled import Scrambled
from posdiff.puzzle.pieces import Pixels

Mask = NDArray[np.bool_]

_LEAST_STRIPS, _LEAST_LENGTH = 3, 300  # px
_TALL, _NARROW = 3, 10  # times its width: a scan of a tilted strip, and the strip itself
_PAPER, _PAPER_TINT, _PAPER_SHARE = 170, 45, 0.55  # levels; and of a page
_UNLIKE_PAPER = 50  # levels, of a background
_LONGEST_INK, _SMOOTHED = 1 / 25, 1 / 150  # of a strip's length
_LEAST_TILT = 2.0  # degrees; less is taken up row by row
_FRINGE = 1 / 60  # of its width, which is mixed with the background


def _is_paper(pixels: Pixels) -> Mask:
    return (pixels[..., :3].min(-1) > _PAPER) & (np.ptp(pixels[..., :3], axis=-1) < _PAPER_TINT)


def _foreground(pixels: Pixels) -> Mask | None:
    """None if there is no background."""
    if pixels.shape[2] == 4 and not pixels[..., 3].all():
        return pixels[..., 3] > 127
    sparse, rim = pixels[::4, ::2, :3], np.concatenate([pixels[:, 0, :3], pixels[:, -1, :3]])
    ground, paper = np.median(rim, 0), sparse[_is_paper(sparse)]
    if not len(paper) or (apart := np.abs(np.median(paper, 0) - ground).max()) < _UNLIKE_PAPER:
        return None
    if (np.abs(rim - ground).max(1) < apart / 2).mean() < 0.9:
        return None
    return np.abs(pixels[..., :3] - ground.astype(np.int16)).max(2) > apart / 2


def _strips_in(values: Values, mask: Mask) -> list[tuple[Values, Mask]]:
    """From left to right, each cut out and stood upright."""
    import cv2

    # Ink may have the background's colour.
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((round(_LONGEST_INK * len(mask)) | 1, 1)))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(closed)
    numbers = 1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] > boxes[1:, cv2.CC_STAT_AREA].max(initial=0) / 20)
    found = []
    for number in sorted(numbers, key=lambda number: boxes[number, cv2.CC_STAT_LEFT]):
        left, top, width, height, _ = boxes[number]
        strip, inside = (x[top : top + height, left : left + width] for x in (values, labels))
        found.append(_upright(strip, inside == number))
    return found


def _upright(values: Values, mask: Mask) -> tuple[Values, Mask]:
    import cv2

    rows, cols = np.nonzero(mask[::8])
    tilt = np.degrees(np.arctan(np.polyfit(8 * rows, cols, 1)[0])) if len(mask) > 8 else 0
    if abs(tilt) > _LEAST_TILT:
        size = np.array([mask.shape[1], round(np.hypot(*mask.shape))])
        turn = cv2.getRotationMatrix2D(np.divide(mask.shape[::-1], 2).tolist(), -tilt, 1)
        turn[:, 2] += (size - mask.shape[::-1]) / 2
        values, turned = (cv2.warpAffine(x.astype(np.float32), turn, size.tolist()) for x in (values, mask))
        values, mask = np.atleast_3d(values), turned > 1 / 2
    full = np.flatnonzero(mask.sum(1) > np.median(mask.sum(1)[mask.any(1)]) / 2)
    return values[full[0] : full[-1] + 1], mask[full[0] : full[-1] + 1]


def _straightened(values: Values, mask: Mask, size: Size) -> Values:
    """Each row is stretched from edge to edge. A short strip goes on as paper."""
    import cv2
    from scipy.ndimage import median_filter

    edges = mask.argmax(1), mask.shape[1] - 1 - mask[:, ::-1].argmax(1)
    left, right = (median_filter(edge, round(_SMOOTHED * len(mask)) | 1)[:, None] for edge in edges)
    cols = left + (right - left) * np.linspace(_FRINGE, 1 - _FRINGE, size.width)
    rows = np.broadcast_to(np.arange(len(mask))[:, None], cols.shape)
    source, x, y = (one.astype(np.float32) for one in (values, cols, rows))
    strip = np.atleast_3d(cv2.remap(source, x, y, cv2.INTER_LINEAR))
    paper = np.broadcast_to(np.median(strip[::8], (0, 1)), (size.height - len(strip), *strip.shape[1:]))
    return np.concatenate([strip, paper])


def as_shreds(scans: list[Values], form: Form, names: list[str] | None) -> Scrambled | None:
    """None unless they are strips of paper. With `names`, each scan is of one strip; without, there is one of all."""
    if min(map(len, scans)) < _LEAST_LENGTH or (names and any(len(one) < _TALL * one.shape[1] for one in scans)):
        return None
    masks = list(map(_foreground, views := form.views(scans)))
    if names is None and masks[0] is None:
        return None
    seen = [view[::8] if mask is None else view[::8][mask[::8]] for view, mask in zip(views, masks, strict=True)]
    if np.concatenate([_is_paper(one).ravel() for one in seen]).mean() < _PAPER_SHARE:
        return None
    strips: list[tuple[Values, Mask]] = []
    for scan, mask in zip(scans, masks, strict=True):
        found = [(scan, np.ones(scan.shape[:2], bool))] if mask is None else _strips_in(form.over_white(scan), mask)
        strips += found if names is None else [max(found, key=lambda strip: strip[1].sum())] if found else []
    lengths, widths = [len(mask) for _, mask in strips], [np.median(mask.sum(1)) for _, mask in strips]
    if len(strips) < max(_LEAST_STRIPS, len(scans)) or np.median(lengths) < _NARROW * np.median(widths):
        return None
    names, cells = names or list(map(str, range(len(strips)))), np.arange(len(strips))
    puzzle = Scrambled(
        scans, form, names, Grid(1, len(strips)), cells, [f"found {len(strips)} strips of paper"], are_shreds=True
    )
    if all(mask is None for mask in masks) and len({scan.shape for scan in scans}) == 1:
        return puzzle
    size = Size(max(lengths), round(float(np.median(widths))))
    tiles = [form.clipped(_straightened(*strip, size), scans[0].dtype)[..., : len(form.mode)] for strip in strips]
    return replace(
        puzzle,
        tiles=tiles,
        form=replace(form, bilevel=False),
        findings=[f"{puzzle.findings[0]}, and straightened them"],
    )
