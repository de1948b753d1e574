"""Which pieces of a heap belong to which picture, and how large each picture's frame is.

The large rigid blocks are the pictures, and the other pieces fill their holes.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.sets import HeapPart, Ints, Pictures
from posdiff.puzzle.pieces import plausible_grids
from posdiff.puzzle.seams.blocks import NEUTRAL, STEPS, Block, Evidence, coordinates, extent, rigid_blocks, trimmed
from posdiff.puzzle.seams.evidence import SeamEvidence

_LEAST_PICTURE = 4  # pieces
_WEAK_SEAM = 0.1  # a quantile
_STRAYS = 0.03  # the share of the heap that may lack a place in any frame


def _holes(block: Block) -> Iterator[complex]:
    corner = complex(*coordinates(block).min(0))
    return (cell for row, col in np.ndindex(extent(block)) if (cell := corner + complex(row, col)) not in block)


def _chosen(blocks: list[Block], count: int, pictures: Pictures) -> list[Block]:
    """With "auto": as few as have room for nearly all the pieces."""
    if pictures != "auto":
        if len(blocks) < pictures or (pictures > 1 and len(blocks[pictures - 1]) < 2):
            raise InputError(f'these pieces seem to make fewer than {pictures} pictures; try "auto"')
        return list(map(trimmed, blocks[:pictures]))
    chosen = [trimmed(blocks[0])]
    for block in map(trimmed, blocks[1:]):
        is_whole = min(extent(block)) > 2 and len(block) == extent(block).cells
        spare = sum(extent(taken).cells - len(taken) for taken in chosen)
        lacking = count - sum(extent(taken).cells for taken in chosen)
        if len(block) >= _LEAST_PICTURE and (lacking > _STRAYS * count or (is_whole and spare < len(block))):
            chosen.append(block)
    return chosen


def _fill_holes(blocks: list[Block], loose: set[int], evidence: Evidence) -> None:
    def best(number: int, cell: complex) -> tuple[float, int]:
        seams = sum(cell + step in blocks[number] for step in STEPS)
        return max((evidence.of(piece, cell, blocks[number]) - NEUTRAL * seams, piece) for piece in loose)

    offers = {
        (number, cell): best(number, cell) for number, block in enumerate(blocks) if loose for cell in _holes(block)
    }
    while offers and loose:
        number, cell = hole = max(offers, key=offers.__getitem__)
        blocks[number][cell] = piece = offers.pop(hole)[1]
        loose.remove(piece)
        for other, (_, wanted) in offers.items():
            if loose and (wanted == piece or (other[0] == number and other[1] - cell in STEPS)):
                offers[other] = best(*other)


def _with_the_rest(blocks: list[Block], count: int, evidence: Evidence) -> Ints:
    """Each piece's picture. One that found no hole follows its likeliest seam."""
    picture = np.full(count, -1)
    for number, block in enumerate(blocks):
        picture[list(block.values())] = number
    for _ in range(count):
        links = ((piece, mate) for piece, _, mate in evidence.seams if picture[piece] < 0 <= picture[mate])
        if (picture >= 0).all() or (link := next(links, None)) is None:
            break
        picture[link[0]] = picture[link[1]]
    return picture.clip(min=0)


def _strays(blocks: list[Block], seams: SeamEvidence) -> NDArray[np.bool_]:
    """The pieces left when every frame is full, and that fit none of its pieces as well as a weak seam does."""
    is_placed = np.isin(np.arange(len(seams.given)), [piece for block in blocks for piece in block.values()])
    if any(len(block) < max(extent(block).cells, _LEAST_PICTURE) for block in blocks) or is_placed.mean() <= 1 / 2:
        return np.zeros_like(is_placed)
    best = np.where(is_placed[seams.mates // 4], seams.logits, -np.inf).max(1)
    is_joined = (seams.log_mate.max(1) > NEUTRAL / 4) & np.repeat(is_placed, 4)
    fits_none = ~is_placed & (best.reshape(-1, 4).max(1) < np.quantile(best[is_joined], _WEAK_SEAM))
    return fits_none if (fits_none | is_placed).all() else np.zeros_like(is_placed)


def _grids(frame: Grid, sure: int, count: int, piece: Size) -> list[Grid | None]:
    """To try for `count` pieces, of which `sure` were joined by their seams."""
    full = plausible_grids(count, piece)
    if frame.cells == count == sure:
        return [frame]
    if 2 * sure <= count and full:
        return [*full]
    taller, wider = (max(side, -(-count // other)) for side, other in (frame, frame[::-1]))
    return [*dict.fromkeys([*full, Grid(taller, frame.cols), Grid(frame.rows, wider)])]


def sort_out(seams: SeamEvidence, pictures: Pictures) -> list[HeapPart]:
    heap, count = seams.given, len(seams.given)
    evidence = Evidence(seams.turns, seams.mates, seams.log_mate, seams.loop_logits)
    blocks = _chosen(rigid_blocks(count, evidence), count, pictures)
    sure = list(map(len, blocks))
    if sure == [1]:
        return [HeapPart(np.arange(count), [None])]
    picture, piece = np.zeros(count, np.int64), Size(*heap.elements[0].shape[:2])
    is_stray = _strays(blocks, seams)
    if len(blocks) > 1:
        _fill_holes(blocks, set(range(count)).difference(*(block.values() for block in blocks)), evidence)
        picture = _with_the_rest(blocks, count, evidence)
    picture[is_stray] = -1
    members = [np.flatnonzero(picture == number) for number in range(len(blocks))]
    parts = [
        HeapPart(pieces, _grids(extent(block), joined, len(pieces), piece))
        for block, joined, pieces in zip(blocks, sure, members, strict=True)
    ]
    return sorted(parts, key=lambda part: -len(part.members))
