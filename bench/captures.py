"""How often `posdiff solve` with no flags is right on captures that are drawn at random:

python -m bench.captures MODEL SHARDS [KIND]... [--find]

With --find, only the grid is looked for.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

import posdiff
from posdiff.core.grid import Grid
from posdiff.core.sets import Ints
from posdiff.io.images import record_image
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.capture.continuity import was_whole
from posdiff.puzzle.capture.cutting import Hints
from posdiff.puzzle.capture.picture import read_picture
from posdiff.puzzle.capture.readings import Told, solve_puzzle
from posdiff.puzzle.pieces import assemble, cut


class Capture(NamedTuple):
    image: Image.Image
    grid: Grid
    slots: Ints  # where the piece in each cell belongs
    ending: str = "png"
    quality: int = 85


def tidy(picture: Image.Image, rng: Generator, change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Capture:
    grid, side = Grid(*rng.integers(4, 10, 2).tolist()), int(rng.integers(30, 70))
    pieces, slots = (
        cut(np.asarray(picture.resize((side * grid.cols, side * grid.rows))), grid),
        rng.permutation(grid.cells),
    )
    return Capture(assemble(np.stack([change(one) for one in pieces[slots]]), np.arange(grid.cells), grid), grid, slots)


def turned(picture: Image.Image, rng: Generator) -> Capture:
    return tidy(picture, rng, lambda piece: np.rot90(piece, int(rng.integers(4))))


def mirrored(picture: Image.Image, rng: Generator) -> Capture:
    return tidy(picture, rng, lambda piece: np.flip(piece, tuple(np.flatnonzero(rng.integers(2, size=2)))))


def compressed(picture: Image.Image, rng: Generator) -> Capture:
    """12x12 pieces of 28 px. Pillow's JPEGs have 4:2:0 colour."""
    grid, slots = Grid(12, 12), rng.permutation(144)
    pieces = cut(np.asarray(picture.resize((336, 336))), grid)[slots]
    return Capture(assemble(pieces, np.arange(grid.cells), grid), grid, slots, "jpg", 75)


def rescaled(picture: Image.Image, rng: Generator) -> Capture:
    board, scale = tidy(picture, rng), rng.uniform(0.6, 1.5)
    return board._replace(image=board.image.resize([round(side * scale) for side in board.image.size]), ending="jpg")


def window(picture: Image.Image, rng: Generator) -> Capture:
    """Half are sliding puzzles, with lines between the pieces or an empty cell."""
    board, ground = tidy(picture, rng), tuple(rng.integers(*[(20, 60), (220, 250)][rng.integers(2)], 3).tolist())
    pieces, gap = cut(np.array(board.image), board.grid).copy(), int(rng.choice([0, 0, 2, 4]))
    if rng.integers(2):
        pieces[board.slots.argmax()] = ground
    (left, top, right, bottom), pitch = (
        rng.integers([10, 50, 150, 40], [80, 110, 300, 90]).tolist(),
        len(pieces[0]) + gap,
    )
    image = Image.new("RGB", (left + pitch * board.grid.cols + right, top + pitch * board.grid.rows + bottom), ground)
    for piece, (row, col) in zip(pieces, np.ndindex(board.grid), strict=True):
        image.paste(Image.fromarray(piece), (left + pitch * col, top + pitch * row))
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, image.width, 32), (40, 60, 110))
    pen.text((12, 8), "Tiles, level 4", "white", font_size=15)
    pen.text((left, image.height - 26), "Moves: 0    Time: 00:12", "grey", font_size=14)
    for y in range(top, top + 150, 50):
        pen.rounded_rectangle((image.width - 130, y, image.width - 20, y + 34), 6, (90, 140, 220))
        pen.text((image.width - 110, y + 8), "Shuffle", "white", font_size=14)
    return board._replace(image=image)


def region(picture: Image.Image, rng: Generator) -> Capture:
    board, (left, top, right, bottom) = tidy(picture, rng), rng.integers(12, 120, 4).tolist()
    image = picture.resize((left + board.image.width + right, top + board.image.height + bottom))
    pieces = cut(np.asarray(image)[top:-bottom, left:-right], board.grid)[board.slots]
    image.paste(assemble(pieces, np.arange(len(pieces)), board.grid), (left, top))
    return board._replace(image=image)


def photographed(picture: Image.Image, rng: Generator) -> Capture:
    board, unit = tidy(picture, rng), np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    size, angle = np.multiply(board.image.size, 1.6).astype(int), rng.uniform(-0.15, 0.15)
    turn = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    corners = ((unit - 0.5 + rng.uniform(-0.05, 0.05, (4, 2))) * board.image.size) @ turn + size / 2
    view = cv2.getPerspectiveTransform((unit * board.image.size).astype(np.float32), corners.astype(np.float32))
    table = tuple(rng.integers(60, 200, 3).tolist())
    seen = cv2.warpPerspective(np.asarray(board.image), view, size.tolist(), borderValue=table)
    light = 0.9 + np.stack(np.meshgrid(*(np.linspace(-1, 1, side) for side in size)), 2) @ rng.uniform(-0.15, 0.15, 2)
    lit = (seen * light[..., None] + rng.normal(0, 2, seen.shape)).clip(0, 255).astype(np.uint8)
    return board._replace(
        image=Image.fromarray(lit).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7))), ending="jpg"
    )


KINDS = {make.__name__: make for make in (turned, mirrored, compressed, rescaled, window, region, photographed)}


def share_right(capture: Capture, cells: Ints, slots: Ints, may_flip: bool) -> float:
    board = np.arange(capture.grid.cells).reshape(capture.grid)
    views = [np.rot90(one, turns) for one in (board, board.T) for turns in range(4)] if may_flip else [board]
    return max((one.ravel()[slots] == capture.slots[cells]).mean() for one in views if one.shape == board.shape)


def main(model: str, shards: str, *rest: str) -> None:
    tune_process()
    logging.disable(logging.WARNING)
    solver = None if "--find" in rest else posdiff.load(model, overrides=["task.upright=false"])
    for kind in [word for word in rest if word in KINDS] or KINDS:
        results = []
        for number, record in enumerate(open_source(shards, "puzzle")):
            capture, right, sureness = KINDS[kind](record_image(record), np.random.default_rng(number)), 0.0, 0.0
            with tempfile.TemporaryDirectory() as folder:
                capture.image.save(path := Path(folder, f"capture.{capture.ending}"), quality=capture.quality)
                try:
                    puzzle = read_picture(path, Hints())
                except posdiff.InputError:
                    puzzle = None
            if solver and puzzle:
                solved = solve_puzzle(solver, puzzle, Told())
                sureness = solved.sureness
                if was_whole(solved.reading.puzzle, solved.solution, cuts_were_found=True):
                    sureness = 0.0
                elif puzzle.grid == capture.grid:
                    right = share_right(capture, puzzle.cells, solved.solution.slots, kind in ("turned", "mirrored"))
            results.append((puzzle is not None and puzzle.grid == capture.grid, right, right < 0.5 and sureness > 0.9))
        found, right, mistaken = np.mean(results, 0)
        print(
            f"{kind}: grid found in {found:.0%}; {right:.1%} of pieces right; sure and wrong in {mistaken:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
