"""posdiff solve and posdiff scramble"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.io.console import log, printable, tracked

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


def _targets(sources: list[Path], out: Path | None) -> list[Path | None]:
    if out is None or (len(sources) == 1 and out.suffix and not out.is_dir()):
        return [out] * len(sources)
    if out.is_file() or (not out.exists() and out.suffix.lower()[1:] in ("png", "jpg", "jpeg", "webp")):
        raise InputError(f"with several puzzles --out is a folder, not {out}")
    names = [f"{source.resolve().name if source.is_dir() else source.stem}.png" for source in sources]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two puzzles would both be written to {out / repeated[0]}; rename one, or solve them apart")
    return [out / name for name in names]


def solve(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE_OR_FOLDER... [KEY=VALUE]...",
            help="Each a scrambled picture or a folder of its tiles; then changes to the model's config.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="The picture to write; for several puzzles, a folder.")] = None,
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
    """Reassemble pictures. Without --grid or --piece, the grid is detected."""
    from posdiff.io.images import write_image
    from posdiff.puzzle.pieces import assemble, turned
    from posdiff.puzzle.readers import read_puzzle

    names, overrides = options.split_overrides(arguments, "picture or folder of tiles")
    sources, sizes = list(map(Path, names)), _sizes(grid, piece)
    if not (out or as_json):
        raise InputError("give --out for the picture, --json for the places, or both")
    if len(sources) > 1 and (pin or animation or positions):
        raise InputError("--pin, --animation and --positions are for one puzzle at a time")
    targets = _targets(sources, out)
    options.check_targets(sources, *targets, positions, animation=animation)
    solver = options.open_solver(model, device, overrides, "puzzle")
    if solver.task.element != "piece":
        raise InputError(f"{model} orders {solver.task.kind}, not puzzle pieces; use `posdiff order`")

    def solve_one(source: Path, target: Path | None) -> str:
        puzzle = read_puzzle(source, *sizes)
        if pin and puzzle.grid is None:
            raise InputError("--pin needs --grid for a folder of tiles")
        pins, pieces = _parse_pins(pin or [], puzzle.names, puzzle.grids[0]), puzzle.rgb
        solution = solver.solve(pieces, puzzle.grid, rotation=rotation, pins=pins)
        (chosen,) = solution.grids
        if source.is_dir() and grid is None:
            log.info(f"found a {chosen} grid, the best fit of {', '.join(map(str, puzzle.grids))}")
        given = solver.task.accept(pieces, chosen, rotation)
        options.save_pictures(solver, given, solution, puzzle.cells, animation, positions)
        if target:
            write_image(assemble(turned(puzzle.pieces, solution.turns), solution.slots, chosen), target)
        if as_json:
            arrays = {name: getattr(solution, name).tolist() for name in ("slots", "turns", "confidence")}
            layout = {"grid": chosen, "piece": pieces.shape[1:3], "names": puzzle.names}
            return json.dumps({"source": str(source), **layout, **arrays})
        doubts = f"mean confidence {solution.confidence.mean():.2f}, {(solution.confidence < _DOUBTFUL).sum()} in doubt"
        return printable(f"{target}: {len(pieces)} pieces on a {chosen} grid, {doubts}")

    failures = 0
    for source, target in tracked(zip(sources, targets, strict=True), "solving", len(sources)):
        try:
            print(solve_one(source, target), flush=True)
        except InputError as error:
            if len(sources) == 1:
                raise
            failures += 1
            log.error(f"{source}: {error}")
            if as_json:
                print(json.dumps({"source": str(source), "error": str(error)}), flush=True)
    if failures:
        raise InputError(f"{failures} of the {len(sources)} puzzles could not be solved")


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

    options.check_targets([image], out)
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
