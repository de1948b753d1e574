"""One picture with a scrambled board in it."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Floats
from posdiff.io.rasters import Form, Values, read_rasters
from posdiff.puzzle.capture.cutting import Cuts, Hints, by_gutters, find_cuts, grid_of, piece_of
from posdiff.puzzle.capture.lattice import Board, BoardFinder
from posdiff.puzzle.capture.scrambled import Place, Scrambled
from posdiff.puzzle.capture.strips import as_shreds
from posdiff.puzzle.deblocking import deblocked
from posdiff.puzzle.pieces import Pixels, check_grid, check_pieces, cut

_CLEAR_LEAD, _LEAD_OF_A_TILT = 1.05, 1.3  # in evidence, of a less tidy reading over a tidier one
_MANY_CUTS = 16  # more than the edges of a window could pass for
_SLIGHTLY = 3  # px; lines between the pieces have two edges, and either may have been taken for the cut
_FLAT, _SAME_COLOUR = 3, 12  # levels
_FINEST_DEBLOCKED, _COARSEST_DEBLOCKED = 8, 64  # px; longer borders tell enough as they are
_MIXED_SHARE = 1 / 40  # of a photographed piece's side


def read_picture(path: Path, hints: Hints) -> Scrambled:
    (values,), form = read_rasters([path])
    if hints == Hints() and (shreds := as_shreds([values], form, None)):
        return shreds
    puzzle = _found(values, form, hints)
    if len(puzzle.tiles) == 0:
        raise InputError(f"{path} is wholly transparent, so every piece is missing")
    piece, is_told = Size(*puzzle.tiles[0].shape[:2]), hints.grid or hints.piece
    share = len(puzzle.tiles) * piece.height * piece.width / values[..., 0].size
    puzzle = replace(_without_the_empty_cell(puzzle), share=share)
    if share == 1 and form.is_lossy and not puzzle.inset and _FINEST_DEBLOCKED <= min(piece) <= _COARSEST_DEBLOCKED:
        puzzle = _with_deblocked(puzzle, path, piece)
    if puzzle.findings or not is_told:
        puzzle.findings.insert(0, f"found a {puzzle.grid} grid of {piece} px pieces")
    return puzzle


def _with_deblocked(puzzle: Scrambled, path: Path, piece: Size) -> Scrambled:
    if puzzle.grid is None or (pixels := deblocked(path.read_bytes(), piece)) is None:
        return puzzle
    return replace(puzzle, deblocked=list(cut(pixels, puzzle.grid)[puzzle.cells]))


def _found(values: Values, form: Form, hints: Hints) -> Scrambled:
    (pixels,), cuts, refusal = form.views([values]), None, None
    if hints.corners:
        return _photographed(values, form, np.reshape(hints.corners, (4, 2)), hints.grid)
    try:
        cuts = find_cuts(pixels, hints)
    except InputError as error:
        refusal = error
    if cuts and _is_settled(cuts, pixels, hints):
        return _cut_tidily(values, form, cuts)

    top, right, bottom, left = hints.crop or (0, 0, 0, 0)
    if (within := pixels[top : len(pixels) - bottom, left : pixels.shape[1] - right]).size and min(
        within.shape[:2]
    ) > 16:
        finder = BoardFinder(within)
        least = _CLEAR_LEAD * max(0, finder.evidence(_lines(cuts[0]) - top, _lines(cuts[1]) - left)) if cuts else 0
        board = finder.best()
        if board and (board.evidence <= least or not _is_as_told(board, hints) or _is_alike(board, cuts)):
            board = None
        if not hints.crop and not hints.piece and (board or not least):
            from posdiff.puzzle.capture.tilt import find_tilted

            least = _LEAD_OF_A_TILT * (board.evidence if board else least)
            if (tilted := find_tilted(pixels)) and tilted[1].evidence > least and _is_as_told(tilted[1], hints):
                return _photographed(values, form, tilted[0], tilted[1].grid)
        if board:
            return _on_board(values, form, pixels, board._replace(rows=board.rows + top, cols=board.cols + left), hints)
    if cuts is None:
        raise refusal or InputError()
    return _cut_tidily(values, form, cuts)


def _lines(cuts: Cuts) -> Floats:
    return np.array([*(piece.start for piece in cuts.pieces), cuts.pieces[-1].stop], float)


def _is_settled(cuts: tuple[Cuts, Cuts], pixels: Pixels, hints: Hints) -> bool:
    """Whether no other board need be looked for."""
    fills_it = piece_of(cuts).tiled(grid := grid_of(cuts)) == pixels.shape[:2]
    return bool(
        hints.gap or (fills_it and (min(grid) > 3 or grid.cells >= _MANY_CUTS) and not (hints.grid or hints.piece))
    )


def _is_alike(board: Board, cuts: tuple[Cuts, Cuts] | None) -> bool:
    """Lines between the pieces hide some of their evidence."""
    return cuts is not None and bool(cuts[0].gap or cuts[1].gap) and grid_of(cuts) == board.grid


def _is_as_told(board: Board, hints: Hints) -> bool:
    piece = Size(*(round(np.diff(lines).mean()) for lines in (board.rows, board.cols)))
    return hints.grid in (None, board.grid) and hints.piece in (None, piece) and not hints.gap


def _pieces(board: Values, form: Form, grid: Grid, findings: list[str]) -> Scrambled:
    check_grid(grid)
    pieces = cut(board, grid)
    present = np.flatnonzero(pieces[..., -1].any((1, 2))) if form.has_alpha(pieces) else np.arange(grid.cells)
    return Scrambled(list(pieces[present]), form, [str(cell) for cell in present], grid, present, findings)


def _cut_tidily(values: Values, form: Form, cuts: tuple[Cuts, Cuts]) -> Scrambled:
    (down, across), size = cuts, piece_of(cuts).tiled(grid_of(cuts))
    rows, cols = down.lines(), across.lines()
    margins = rows[0], values.shape[1] - 1 - cols[-1], len(values) - 1 - rows[-1], cols[0]
    remainder = Size(len(down.remainder), len(across.remainder))
    findings = {
        f"margins are left out (--crop {','.join(map(str, margins))})": any(margins),
        f"lines between the pieces are left out (--gap {max(down.gap, across.gap)})": down.gap or across.gap,
        f"a remainder of {remainder} px stays as it is": any(remainder),
    }
    kept = values if (len(rows), len(cols)) == values.shape[:2] else values[rows][:, cols]
    puzzle = _pieces(kept[: size.height, : size.width], form, grid_of(cuts), [one for one in findings if findings[one]])
    return replace(puzzle, place=Place(kept, 0, 0, size)) if any(remainder) else puzzle


def _with_gutters(pixels: Pixels, board: Board, hints: Hints) -> tuple[Cuts, Cuts] | None:
    """An outer row or column that has an empty cell may have been left off the board, so one more is tried first."""
    pitches, sides = [np.diff(lines).mean() for lines in (board.rows, board.cols)], np.eye(4, dtype=int)
    for (above, below, before, after), reach in product([*sides, np.zeros(4, int)], (0, _SLIGHTLY)):
        down, across = (
            slice(max(round(lines[0] - first * pitch) - reach, 0), round(lines[-1] + last * pitch) + reach)
            for lines, pitch, first, last in zip(board[:2], pitches, (above, before), (below, after), strict=True)
        )
        grid = Grid(board.grid.rows + above + below, board.grid.cols + before + after)
        if (lined := by_gutters(pixels, (down, across), hints)) and grid_of(lined) == grid:
            return lined
    return None


def _on_board(values: Values, form: Form, pixels: Pixels, board: Board, hints: Hints) -> Scrambled:
    (top, bottom), (left, right) = (map(round, lines[[0, -1]]) for lines in (board.rows, board.cols))
    if lined := _with_gutters(pixels, board, hints):
        return _cut_tidily(values, form, lined)
    margins, size = (top, values.shape[1] - right, len(values) - bottom, left), Size(bottom - top, right - left)
    findings = [f"the board is part of the picture (--crop {','.join(map(str, margins))})"] * any(margins)
    if board.is_on_pixels:
        puzzle = _pieces(values[top:bottom, left:right], form, board.grid, findings)
    else:
        whole = Size(*(-(-length // count) for length, count in zip(size, board.grid, strict=True))).tiled(board.grid)
        edges = board.cols[0], board.rows[0], board.cols[-1], board.rows[-1]
        even = form.resampled(values, lambda image: image.resize(whole[::-1], Image.Resampling.BICUBIC, edges))
        findings.append("the cuts fall between pixels, so the pieces are resampled")
        puzzle = replace(_pieces(even, replace(form, bilevel=False), board.grid, findings), inset=1, size=size)
    return replace(puzzle, surroundings=Place(values, top, left, size)) if any(margins) else puzzle


def _photographed(values: Values, form: Form, corners: Floats, grid: Grid | None) -> Scrambled:
    from posdiff.puzzle.capture.tilt import piece_size, rectified

    if grid is None:
        view = form.clipped(rectified(values, corners, piece_size(corners, Grid(1, 1))), values.dtype)
        if (board := BoardFinder(form.views([view])[0]).best()) is None:
            raise InputError("cannot see where the pieces meet within --corners; give --grid ROWSxCOLS")
        grid = board.grid
    check_pieces(1, piece := piece_size(corners, grid), grid)
    board_values = form.clipped(rectified(values, corners, piece.tiled(grid)), values.dtype)
    findings = [f"the board is seen at a tilt (--corners {','.join(f'{one:.1f}' for one in corners.ravel())})"]
    puzzle = _pieces(board_values, replace(form, bilevel=False), grid, findings)
    return replace(puzzle, inset=1 + round(_MIXED_SHARE * min(piece)), is_photograph=True)


def _without_the_empty_cell(puzzle: Scrambled) -> Scrambled:
    """The only flat piece, if no other has a border of its colour. It goes back into the cell that is left over."""
    if not puzzle.grid or len(puzzle.tiles) < max(puzzle.grid.cells, 6) or min(puzzle.grid) < 2:
        return puzzle
    pieces = np.stack(puzzle.rgb)
    quarters = (slice(side // 4, side - side // 4, max(1, side // 16)) for side in pieces.shape[1:3])
    middles = pieces[:, *quarters].reshape(len(pieces), -1, 3)
    if len(flat := np.flatnonzero(np.ptp(middles, axis=1).max(1) <= _FLAT)) != 1:
        return puzzle
    others, colour = np.delete(pieces, flat, 0), middles[flat[0], 0].astype(np.int16)
    borders = others[:, 0], others[:, -1], others[:, :, 0], others[:, :, -1]
    if any((np.abs(border - colour).max(2).mean(1) < _SAME_COLOUR).any() for border in borders):
        return puzzle
    tiles, names, at = list(puzzle.tiles), list(puzzle.names), int(flat[0])
    findings = [*puzzle.findings, f"cell {names.pop(at)} is empty"]
    return replace(
        puzzle, empty=tiles.pop(at), tiles=tiles, names=names, cells=np.delete(puzzle.cells, at), findings=findings
    )
