"""A board that was photographed at a tilt. Its cuts meet in two vanishing points, which give the view from above."""

from itertools import combinations
from typing import Any

import cv2
import numpy as np

from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Floats
from posdiff.io.rasters import Values
from posdiff.puzzle.capture.lattice import Board, BoardFinder
from posdiff.puzzle.pieces import Pixels

_LONGEST_SIDE = 900  # px; at that size a photograph's cuts are sharp
_LEAST_SEGMENT, _SEGMENTS_PAIRED = 12, 40  # px; and how many of the longest propose a vanishing point
_AIM = 0.025  # the sine by which a segment may miss its vanishing point
_LEAST_TILT = 1.5  # px by which a cut leaves its row or column
_NEARLY_SQUARE = 1.2
_POINTS_ON_AN_EDGE = 8


def find_tilted(pixels: Pixels) -> tuple[Floats, Board] | None:
    """The board's corners as [4, 2] of x and y, clockwise from the top left; and the board as seen from above."""
    scale = min(1.0, _LONGEST_SIDE / max(pixels.shape[:2]))
    small: Any = cv2.resize(
        np.ascontiguousarray(pixels[..., :3]), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    if (above := _from_above(small)) is None:
        return None
    reach = _mapped(above, _rectangle(*small.shape[1::-1])).max(0).clip(1, 2 * _LONGEST_SIDE).astype(int)
    view: Any = cv2.warpPerspective(
        small, _for_centres(above), reach.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    if (board := BoardFinder(view).best()) is None:
        return None
    seen = np.stack([board.cols[[0, -1, -1, 0]], board.rows[[0, 0, -1, -1]]], 1)
    corners = _mapped(np.linalg.inv(above), seen)
    if np.abs(corners - np.roll(corners, 1, 0)).min(1).max() < _LEAST_TILT:
        return None
    return _on_the_cuts(corners, board.grid, small) / scale, board._replace(evidence=board.evidence / scale)


def piece_size(corners: Floats, grid: Grid) -> Size:
    """A view at a tilt does not tell the proportions exactly, so pieces that are nearly square are taken to be."""
    left, top, right, bottom = np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1)
    sides = np.array([left + right, top + bottom]) / 2 / grid
    return Size(
        *np.ceil(np.full(2, sides.max()) if sides.max() < _NEARLY_SQUARE * sides.min() else sides).astype(int).tolist()
    )


def rectified(values: Values, corners: Floats, size: Size) -> Values:
    """As floats."""
    to_board = _for_centres(_between(corners, _rectangle(size.width, size.height)))
    warped = cv2.warpPerspective(
        values.astype(np.float32), to_board, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.atleast_3d(warped)


def _rectangle(width: float, height: float) -> Floats:
    return np.array([(0, 0), (width, 0), (width, height), (0, height)], float)


def _between(corners: Floats, others: Floats) -> Floats:
    return cv2.getPerspectiveTransform(corners.astype(np.float32), others.astype(np.float32))  # type: ignore[return-value]


def _mapped(homography: Floats, points: Floats) -> Floats:
    return cv2.perspectiveTransform(points[None], homography)[0]


def _moved(x: float, y: float) -> Floats:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _for_centres(homography: Floats) -> Floats:
    """OpenCV counts from a pixel's centre, and we from its corner."""
    return _moved(-0.5, -0.5) @ homography @ _moved(0.5, 0.5)


def _from_above(pixels: Pixels) -> Floats | None:
    """A homography that sends both vanishing points to infinity, and keeps the scale at the picture's centre."""
    detector, centre = cv2.createLineSegmentDetector(), np.array(pixels.shape[1::-1]) / 2
    found = [one for channel in cv2.split(pixels) if (one := detector.detect(channel)[0]) is not None]
    ends = (
        np.concatenate([np.empty((0, 4)), *(one.reshape(-1, 4) for one in found)]).reshape(-1, 2, 2) - centre
    ) / centre.max()
    along = (ends[:, 1] - ends[:, 0]) @ [1, 1j] * centre.max()
    ends, along = (x[np.abs(along) >= _LEAST_SEGMENT] for x in (ends, along))
    turn = np.angle((along**4 / np.abs(along) ** 3).sum()) / 4
    is_level = np.abs(np.cos(np.angle(along) - turn)) > np.sqrt(0.5)
    if min(is_level.sum(), (~is_level).sum()) < 2:
        return None
    axes = np.stack([_vanishing_point(ends[is_level]), _vanishing_point(ends[~is_level]), (0, 0, 1)], 1)
    axes[:, :2] *= np.sign(axes.diagonal()[:2]) / np.linalg.norm(axes[:2, :2], axis=0)
    axes[2, :2] /= centre.max()
    frame = _rectangle(*2 * centre) - centre
    if abs(np.linalg.det(axes)) < 0.5 or (np.c_[frame, np.ones(4)] @ np.linalg.inv(axes)[2]).min() < 0.4:
        return None  # the horizon is in or near the picture
    return _moved(*-_mapped(np.linalg.inv(axes), frame).min(0)) @ np.linalg.inv(axes) @ _moved(*-centre)


def _vanishing_point(ends: Floats) -> Floats:
    """Of segments [n, 2, 2], as a homogeneous point: that at which the greatest length of them aims."""
    lines = np.cross(*np.pad(ends, ((0, 0), (0, 0), (0, 1)), constant_values=1).swapaxes(0, 1))
    lengths, middles = np.linalg.norm(lines[:, :2], axis=1), ends.mean(1)

    def aiming(point: Floats) -> Floats:
        return np.abs(lines @ point) < _AIM * lengths * np.linalg.norm(point[:2] - middles * point[2], axis=1)

    proposed = (np.cross(*lines[list(pair)]) for pair in combinations(np.argsort(-lengths)[:_SEGMENTS_PAIRED], 2))
    point = max(proposed, key=lambda one: lengths @ aiming(one))
    for _ in range(2):
        point = np.linalg.svd(lines * aiming(point)[:, None], full_matrices=False)[2][-1]
    return point


def _on_the_cuts(corners: Floats, grid: Grid, pixels: Pixels) -> Floats:
    """The corners, moved to where the lines between them lie on the steepest changes."""
    from scipy.optimize import minimize

    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.8)
    steepness = np.log1p(np.linalg.norm(np.gradient(smooth, axis=(0, 1)), axis=(0, 3))).astype(np.float32)
    along = [np.arange(0.5, count * _POINTS_ON_AN_EDGE) / _POINTS_ON_AN_EDGE for count in grid]
    level, upright = np.meshgrid(along[1], range(grid.rows + 1)), np.meshgrid(range(grid.cols + 1), along[0])
    points = np.concatenate([np.stack(lines, 2).reshape(-1, 2) for lines in (level, upright)])[:32_000]  # remap's most

    def loss(moves: Floats) -> float:
        at = _mapped(_between(_rectangle(*grid[::-1]), corners + moves.reshape(4, 2)), points) - 0.5
        return -float(cv2.remap(steepness, at[None].astype(np.float32), None, cv2.INTER_CUBIC).mean())

    return corners + minimize(loss, np.zeros(8), method="Powell", options={"xtol": 0.02}).x.reshape(4, 2)
