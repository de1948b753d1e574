"""posdiff solve and posdiff scramble"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.io.console import log, printable

GridOption = Annotated[str | None, typer.Option(metavar="ROWSxCOLS", help="Such as 12x12.")]
PieceOption = Annotated[str | None, typer.Option(metavar="HEIGHTxWIDTH", help="Of a piece, in px.")]
Out = Annotated[Path, typer.Option(help="The picture to write.")]

_DOUBTFUL = 0.5


def _sizes(grid: str | None, piece: str | None) -> tuple[Grid | None, Size | None]:
    return None if grid is None else Grid.parse(grid), None if piece is None else Size.parse(piece)


def _parse_pins(pins: list[str], names: list[str], grid: Grid) -> dict[int, tuple[int, int]]:
    parsed = {}
    for pin in pins:
        match = re.fullmatch(r"(.+)=(\d{1,6}),(\d{1,6})(?:,([0-3]))?", pin)
        if not match:
            raise InputError(f"--pin takes PIECE=ROW,COL or PIECE=ROW,COL,TURNS, not {pin!r}")
        if match[1] not in names or names.index(match[1]) in parsed:
            raise InputError(f"--pin {pin}: no piece has that name, or it is pinned twice; the first is {names[0]!r}")
        if int(match[2]) >= grid.rows or int(match[3]) >= grid.cols:
            raise InputError(f"--pin {pin} lies outside the {grid} grid; rows and columns count from 0")
        parsed[names.index(match[1])] = (int(match[2]) * grid.cols + int(match[3]), int(match[4] or 0))
    return parsed


def solve(
    source: Annotated[Path, typer.Argument(metavar="IMAGE_OR_FOLDER", help="A scrambled picture, or its tiles.")],
    out: Out,
    overrides: options.Overrides = None,
    grid: GridOption = None,
    piece: PieceOption = None,
    model: Annotated[str, typer.Option(help=options.MODEL_HELP)] = "puzzle",
    rotation: Annotated[bool, typer.Option("--rotation", help="Pieces may have been given quarter turns.")] = False,
    pin: Annotated[
        list[str] | None,
        typer.Option(metavar="PIECE=ROW,COL[,TURNS]", help="Fix a tile by name, or a piece by number. Repeatable."),
    ] = None,
    as_json: options.Json = False,
    animation: options.Animation = None,
    positions: options.Positions = None,
    device: options.Device = None,
) -> None:
    """Reassemble a picture. Without --grid or --piece, the grid is detected."""
    from posdiff.io.images import write_image
    from posdiff.puzzle.pieces import assemble, turned
    from posdiff.puzzle.readers import read_puzzle

    options.check_targets(source, out, positions, animation=animation)
    puzzle = read_puzzle(source, *_sizes(grid, piece))
    if pin and puzzle.grid is None:
        raise InputError("--pin needs --grid for a folder of tiles")
    pins = _parse_pins(pin or [], puzzle.names, puzzle.grids[0])
    solver, pieces = options.open_solver(model, device, overrides, lambda: "puzzle"), puzzle.rgb
    if solver.task.element != "piece":
        raise InputError(f"{model} orders {solver.task.kind}, not puzzle pieces; use `posdiff order`")
    solution = solver.solve(pieces, puzzle.grid, rotation=rotation, pins=pins)
    (chosen,) = solution.grids
    if source.is_dir() and grid is None:
        log.info(f"found a {chosen} grid, the best fit of {', '.join(map(str, puzzle.grids))}")
    options.save_pictures(solver, solver.task.accept(pieces, chosen, rotation), solution, animation, positions)
    write_image(assemble(turned(puzzle.pieces, solution.turns), solution.slots, chosen), out)

    if as_json:
        arrays = {name: getattr(solution, name).tolist() for name in ("slots", "turns", "confidence")}
        print(json.dumps({"grid": chosen, "piece": pieces.shape[1:3], "names": puzzle.names, **arrays}))
    else:
        doubts = f"mean confidence {solution.confidence.mean():.2f}, {(solution.confidence < _DOUBTFUL).sum()} in doubt"
        print(printable(f"{out}: {len(pieces)} pieces on a {chosen} grid, {doubts}"))


def scramble(
    image: Annotated[Path, typer.Argument(help="A whole picture.")],
    out: Out,
    grid: GridOption = None,
    piece: PieceOption = None,
    erosion: Annotated[int, typer.Option(min=0, help="Pixels to cut from every side of a piece.")] = 0,
    missing: Annotated[
        float, typer.Option(help="The share of pieces to leave out; their cells are transparent.")
    ] = 0.0,
    rotation: Annotated[bool, typer.Option("--rotation", help="Give each piece a random quarter turn.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the true slots and turns.")] = False,
) -> None:
    """Make a puzzle. With both --grid and --piece the picture is resized; otherwise it is cropped to fit."""
    import numpy as np

    from posdiff.io.images import write_image
    from posdiff.puzzle.pieces import Damage, assemble
    from posdiff.puzzle.readers import scramble_picture

    options.check_targets(image, out)
    if not 0 <= missing < 1:
        raise InputError(f"--missing is a share from 0 up to 1, such as 0.1, not {missing}")
    if missing and out.suffix.lower() not in (".png", ".webp", ".tif", ".tiff"):
        raise InputError("missing pieces are transparent cells, so --out must be a .png, .webp or .tiff")
    given, answer = scramble_picture(image, *_sizes(grid, piece), Damage(erosion, missing, rotation), seed)
    pieces = np.asarray(given.elements)
    write_image(assemble(pieces, np.arange(len(pieces)), given.grid), out)
    if as_json:
        print(json.dumps({"grid": given.grid, "slots": answer.slots.tolist(), "turns": answer.turns.tolist()}))
    else:
        print(printable(f"{out}: {len(pieces)} pieces of {Size(*pieces.shape[1:3])} px on a {given.grid} grid"))
