"""Where the pieces lie in a user's picture: from what they said, and what can be seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.puzzle.capture.detect import CutFinder
from posdiff.puzzle.capture.gutters import TOLERANCES, Box, between_gutters, inside_margins
from posdiff.puzzle.pieces import Pixels


class Hints(NamedTuple):
    grid: Grid | None = None
    piece: Size | None = None
    gap: int | None = None  # px between pieces
    crop: tuple[int, ...] | None = None  # px of margin: top, right, bottom, left
    corners: tuple[float, ...] | None = None  # x and y of a tilted board's, clockwise from the top left


class Cuts(NamedTuple):
    """Along one axis."""

    pieces: list[range]  # the lines of each
    remainder: range = range(0)  # lines of the picture that no piece covers

    @classmethod
    def even(cls, span: slice, size: int, gap: int = 0) -> "Cuts":
        pieces = [range(start, start + size) for start in range(span.start, span.stop - size + 1, size + gap)]
        return cls(pieces, range(0) if gap or not pieces else range(pieces[-1].stop, span.stop))

    @property
    def gap(self) -> int:
        return self.pieces[1].start - self.pieces[0].stop if len(self.pieces) > 1 else 0

    def lines(self) -> list[int]:
        return [line for part in (*self.pieces, self.remainder) for line in part]


def find_cuts(pixels: Pixels, hints: Hints) -> tuple[Cuts, Cuts]:
    height, width = pixels.shape[:2]
    top, right, bottom, left = hints.crop or (0, 0, 0, 0)
    if top + bottom >= height or left + right >= width:
        raise InputError(f"--crop leaves nothing of an image {height} px high and {width} px wide")
    whole = slice(top, height - bottom), slice(left, width - right)
    boxes = [whole if hints.crop else inside_margins(pixels, tolerance) for tolerance in TOLERANCES]
    if lined := [
        cuts for box, one in zip(boxes, TOLERANCES, strict=True) if (cuts := by_gutters(pixels, box, hints, [one]))
    ]:
        return max(lined, key=_merit)
    inner = [box for at, box in enumerate(boxes) if box != whole and box not in boxes[:at]]
    if hints.grid or hints.piece:
        return _as_told(pixels, whole, inner, hints)
    if hints.gap:
        raise InputError(f"cannot see lines of {hints.gap} px between the pieces; give --grid or --piece as well")
    found = max((_as_seen(pixels, box) for box in (whole, *inner)), key=_merit)
    if grid_of(found).cells == 1:
        raise InputError("cannot see where the pieces meet; give --grid ROWSxCOLS or --piece HEIGHTxWIDTH")
    return found


def grid_of(cuts: tuple[Cuts, Cuts]) -> Grid:
    return Grid(*(len(axis.pieces) for axis in cuts))


def piece_of(cuts: tuple[Cuts, Cuts]) -> Size:
    return Size(*(len(axis.pieces[0]) for axis in cuts))


def _merit(cuts: tuple[Cuts, Cuts]) -> tuple[int, int]:
    """Cuts along both axes, and then no remainder."""
    return sum(count > 1 for count in grid_of(cuts)), -sum(bool(axis.remainder) for axis in cuts)


def _agrees(cuts: tuple[Cuts, Cuts], hints: Hints) -> bool:
    seen = grid_of(cuts), piece_of(cuts), max(axis.gap for axis in cuts)
    return all(told in (None, found) for told, found in zip(hints, seen, strict=False))


def _both_ways(pixels: Pixels, box: Box) -> tuple[Pixels, Pixels]:
    return pixels[box], pixels[box].swapaxes(0, 1)


def by_gutters(
    pixels: Pixels, box: Box, hints: Hints, tolerances: Sequence[int] = TOLERANCES
) -> tuple[Cuts, Cuts] | None:
    lined = (_by_gutters(pixels, box, tolerance) for tolerance in tolerances if hints.gap != 0)
    return next((cuts for cuts in lined if cuts and _agrees(cuts, hints)), None)


def _by_gutters(pixels: Pixels, box: Box, tolerance: int) -> tuple[Cuts, Cuts] | None:
    views = _both_ways(pixels, box)
    parted = [between_gutters(lines, tolerance) for lines in views]
    # Lines that run only one way, across cuts that have none, are the picture's own: it is ruled paper, or a table.
    if not any(parted) or any(
        not parts and _any_length(CutFinder(lines)) for parts, lines in zip(parted, views, strict=True)
    ):
        return None
    down, across = (
        Cuts([range(span.start + part.start, span.start + part.stop) for part in parts or [range(len(lines))]])
        for span, parts, lines in zip(box, parted, views, strict=True)
    )
    return down, across


def _any_length(finder: CutFinder, wary: bool = False) -> int | None:
    return finder.piece_length(range(finder.length), wary)


def _as_seen(pixels: Pixels, box: Box) -> tuple[Cuts, Cuts]:
    down, across = map(CutFinder, _both_ways(pixels, box))
    height, width = (_any_length(finder, wary=pixels[box].shape != pixels.shape) for finder in (down, across))
    if not height and (thin := across.strip_width(down)):
        width = thin
    elif not width and (thin := down.strip_width(across)):
        height = thin
    return Cuts.even(box[0], height or down.length), Cuts.even(box[1], width or across.length)


def _as_told(pixels: Pixels, whole: Box, inner: list[Box], hints: Hints) -> tuple[Cuts, Cuts]:
    """A size may divide the whole picture by chance, so a margin counts if the cuts show within it."""
    gap, options = hints.gap or 0, []
    for box in (whole, *inner):
        sizes, merit = [], 0
        for axis, finder in enumerate(map(CutFinder, _both_ways(pixels, box))):
            count, size = (told[axis] if told else None for told in (hints.grid, hints.piece))
            choices = _fitting_sizes(finder.length, gap, count, size)
            exact = [one for one in choices if (finder.length + gap) % (one + gap) == 0]
            seen = None if gap or (exact and not inner) else finder.piece_length(exact or choices)
            sizes.append(seen or next(iter(choices if size else exact), 0))
            merit += 2 * bool(seen) + bool(exact)
        if all(sizes):
            options.append((merit, (Cuts.even(box[0], sizes[0], gap), Cuts.even(box[1], sizes[1], gap))))
    if not options:
        grid, piece = hints.grid and f"a {hints.grid} grid (rows x columns)", hints.piece and f"{hints.piece} px pieces"
        image = "an image {} px high and {} px wide".format(*pixels[whole].shape)
        raise InputError(f"cannot cut {image} into {' of '.join(filter(None, (grid, piece)))}; see --gap and --crop")
    return max(options, key=lambda option: option[0])[1]


def _fitting_sizes(length: int, gap: int, count: int | None, size: int | None) -> list[int]:
    sizes = np.array([size] if size else range(1, length + 1))
    counts = (length + gap) // (sizes + gap)
    return sizes[counts == count if count else counts > 0].tolist()
