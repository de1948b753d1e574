"""posdiff solve and posdiff scramble"""

import json
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid, Size
from posdiff.io.console import log, printable, tracked

if TYPE_CHECKING:
    from posdiff.core.sets import Pictures, Solution
    from posdiff.core.task import Pins
    from posdiff.puzzle.capture.readings import Solved
    from posdiff.solver import Solver

GridOption = Annotated[str | None, typer.Option(metavar="ROWSxCOLS", help="Such as 12x12.")]
PieceOption = Annotated[str | None, typer.Option(metavar="HEIGHTxWIDTH", help="Of a piece, in px.")]
Out = Annotated[Path, typer.Option(help="The picture to write.")]

_DOUBTFUL = 0.5
_NUMBER = r"-?\d{1,6}(\.\d+)?"


def _sizes(grid: str | None, piece: str | None) -> tuple[Grid | None, Size | None]:
    return None if grid is None else Grid.parse(grid), None if piece is None else Size.parse(piece)


def _parse_crop(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,6}|\d{1,6}(,\d{1,6}){3}", text := text.replace(" ", "")):
        raise InputError(f"--crop takes the px of margin all round, or TOP,RIGHT,BOTTOM,LEFT, not {text!r}")
    return tuple(map(int, text.split(","))) * (1 if "," in text else 4)


def _parse_corners(text: str | None) -> tuple[float, ...] | None:
    if text is not None and not re.fullmatch(rf"{_NUMBER}(,{_NUMBER}){{7}}", text := text.replace(" ", "")):
        raise InputError(f"--corners takes X,Y of the board's four corners, clockwise from the top left, not {text!r}")
    return None if text is None else tuple(map(float, text.split(",")))


def _parse_pictures(text: str) -> "Pictures":
    if text != "auto" and not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise InputError(f"--pictures takes auto or a count, not {text!r}")
    return "auto" if text == "auto" else int(text)


def _parse_pins(pins: list[str], names: list[str], grid: Grid | None) -> "Pins":
    parsed: dict[int, int | tuple[int, int]] = {}
    for pin in pins:
        if grid is None:
            raise InputError("--pin needs --grid for a folder of tiles")
        match = re.fullmatch(r"(.+)=(\d{1,6}),(\d{1,6})(?:,([0-3]))?", pin)
        if not match:
            raise InputError(f"--pin takes PIECE=ROW,COL or PIECE=ROW,COL,TURNS, not {pin!r}")
        if match[1] not in names or names.index(match[1]) in parsed:
            raise InputError(f"--pin {pin}: no piece has that name, or it is pinned twice; the first is {names[0]!r}")
        if int(match[2]) >= grid.rows or int(match[3]) >= grid.cols:
            raise InputError(f"--pin {pin} lies outside the {grid} grid; rows and columns count from 0")
        slot = int(match[2]) * grid.cols + int(match[3])
        parsed[names.index(match[1])] = (slot, int(match[4])) if match[4] else slot
    return parsed


def _warn_of(source: Path, solved: "Solved", is_picture: bool) -> None:
    puzzle, solution = solved.reading.puzzle, solved.solution
    if strays := [name for name, picture in zip(puzzle.names, solution.picture, strict=True) if picture < 0]:
        log.warning(f"{len(strays)} tile(s) fit nowhere, and are set aside: {', '.join(strays)}")
    if solved.sureness < _DOUBTFUL and len(solution.slots) > 1:
        log.warning(f"{source} is probably not solved: the mean confidence is {solved.sureness:.2f}. Check --grid")
    elif is_picture and (solution.slots == puzzle.cells).all() and not solution.turns.any():
        log.warning(f"nothing moved: {source} looks solved as it is")


def _in_words(target: Path | None, solution: "Solution", picture: int) -> str:
    confidence = solution.confidence[solution.picture == picture]
    doubts = f"mean confidence {confidence.mean():.2f}, {(confidence < _DOUBTFUL).sum()} in doubt"
    return printable(f"{target}: {len(confidence)} pieces on a {solution.grids[picture]} grid, {doubts}")


def _targets(sources: list[Path], out: Path | None) -> list[Path | None]:
    if out is None or (len(sources) == 1 and out.suffix and not out.is_dir()):
        return [out] * len(sources)
    if out.is_file() or (not out.exists() and out.suffix.lower()[1:] in ("png", "jpg", "jpeg", "webp")):
        raise InputError(f"with several puzzles --out is a folder, not {out}")
    endings = [
        ".tif" if source.suffix.lower() in (".tif", ".tiff") else ".png" for source in sources
    ]  # to lose nothing
    names = [
        (source.resolve().name if source.is_dir() else source.stem) + ending
        for source, ending in zip(sources, endings, strict=True)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two puzzles would both be written to {out / repeated[0]}; rename one, or solve them apart")
    return [out / name for name in names]


def solve(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE_OR_FOLDER... [KEY=VALUE]...",
            help="Each a scrambled picture, or a folder or zip of its tiles; then changes to the model's config.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="The picture to write; for several puzzles, a folder.")] = None,
    grid: GridOption = None,
    piece: PieceOption = None,
    gap: Annotated[int | None, typer.Option(min=0, help="Px of the lines between pieces, if not as found.")] = None,
    crop: Annotated[str | None, typer.Option(metavar="TOP,RIGHT,BOTTOM,LEFT", help="Px of margin, likewise.")] = None,
    corners: Annotated[str | None, typer.Option(metavar="X,Y,X,Y,X,Y,X,Y", help="Of a tilted board, likewise.")] = None,
    pictures: Annotated[
        str, typer.Option(help="How many pictures were mixed, or auto; writes OUT-1, OUT-2, ...")
    ] = "1",
    model: Annotated[str | None, typer.Option(help=f"{options.MODEL_HELP} By default puzzle, or shreds.")] = None,
    rotation: Annotated[bool | None, typer.Option(help="Whether pieces were turned, if not as noticed.")] = None,
    mirrors: Annotated[bool | None, typer.Option(help="Whether pieces were flipped, likewise.")] = None,
    pin: Annotated[
        list[str] | None,
        typer.Option(metavar="PIECE=ROW,COL[,TURNS]", help="Fix a tile by name, or a piece by number. Repeatable."),
    ] = None,
    as_json: options.Json = False,
    animation: options.Animation = None,
    positions: options.Positions = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Reassemble pictures. Without --grid or --piece, the grid is detected."""
    from posdiff.io.outputs import remember
    from posdiff.io.rasters import write_raster
    from posdiff.io.zips import is_folder
    from posdiff.puzzle.capture.continuity import was_whole
    from posdiff.puzzle.capture.cutting import Hints
    from posdiff.puzzle.capture.picture import read_picture
    from posdiff.puzzle.capture.readings import Told, solve_puzzle
    from posdiff.puzzle.capture.tiles import read_tiles
    from posdiff.puzzle.pieces import check_grid

    names, overrides = options.split_overrides(arguments, "picture or folder of tiles")
    sources, count = list(map(Path, names)), _parse_pictures(pictures)
    hints = Hints(*_sizes(grid, piece), gap, _parse_crop(crop), _parse_corners(corners))
    if hints.grid:
        check_grid(hints.grid)
    if not (out or as_json):
        raise InputError("give --out for the picture, --json for the places, or both")
    if (len(sources) > 1 or count != 1) and (pin or animation or positions):
        raise InputError("--pin, --animation and --positions are for one puzzle at a time")
    targets = _targets(sources, out)
    # With --pictures, the names that are written are known only later.
    options.check_targets(sources, *targets, positions, animation=animation, overwrite=overwrite or count != 1)

    @cache
    def solver_of(name: str) -> "Solver":
        solver = options.open_solver(name, device, overrides, "puzzle")
        if solver.task.element != "piece":
            raise InputError(f"{name} orders {solver.task.kind}, not puzzle pieces; use `posdiff order`")
        return solver

    if model:
        solver_of(model)

    def solve_one(source: Path, target: Path | None) -> str:
        puzzle = (read_tiles if is_folder(source) else read_picture)(source, hints)
        is_picture = not (is_folder(source) or puzzle.are_shreds)
        pins = _parse_pins(pin or [], puzzle.names, puzzle.grid)
        is_plain = not (pins or rotation or mirrors or overrides) and count == 1
        solver = solver_of(model or ("shreds" if puzzle.are_shreds and is_plain else "puzzle"))
        solved = solve_puzzle(solver, puzzle, Told(rotation, mirrors, pins, count))
        (puzzle, is_turned, flips, _), solution = solved.reading, solved.solution
        if puzzle.findings:
            log.info("; ".join(puzzle.findings))
        if not pins and is_picture and was_whole(puzzle, solution, cuts_were_found=not (hints.grid or hints.piece)):
            raise InputError(
                f"{source} looks whole: moving its pieces does not mend it. If it is a puzzle, check --grid"
            )
        numbered = [target and target.with_stem(f"{target.stem}-{at + 1}") for at in range(len(solution.grids))]
        outputs = [target] if count == 1 else numbered
        if count != 1:
            options.check_targets(sources, *outputs, overwrite=overwrite)
        elif puzzle.grid is None:
            log.info(f"found a {solution.grids[0]} grid")
        if animation or positions:
            given = solver.task.accept(puzzle.rgb, solution.grids[0], is_turned)
            options.save_pictures(solver, given, solution, puzzle.cells, animation, positions)
        for picture, output in enumerate(outputs):
            if output:
                write_raster(puzzle.solved(solution, picture), puzzle.form, output)
                remember(output)
        _warn_of(source, solved, is_picture)
        if not as_json:
            return "\n".join(_in_words(output, solution, picture) for picture, output in enumerate(outputs))
        arrays = {name: getattr(solution, name).tolist() for name in ("picture", "slots", "confidence")}
        arrays |= {"turns": solved.turns.tolist(), "flips": flips.tolist()}
        layout = {
            "grid": solution.grids[0],
            "grids": solution.grids,
            "piece": min(one.shape[:2] for one in puzzle.tiles),
        }
        return json.dumps({"source": str(source), **layout, "names": puzzle.names, **arrays})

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
    rotation: Annotated[bool, typer.Option("--rotation", help="Turn each piece at random.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the true slots and turns.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a puzzle. With both --grid and --piece the picture is resized; otherwise it is cropped to fit."""
    import numpy as np

    from posdiff.io.outputs import remember
    from posdiff.io.rasters import write_raster
    from posdiff.puzzle.pieces import Damage
    from posdiff.puzzle.scrambling import scramble_picture
    from posdiff.puzzle.uneven import assemble_uneven

    options.check_targets([image], out, overwrite=overwrite)
    if not 0 <= missing < 1:
        raise InputError(f"--missing is a share from 0 up to 1, such as 0.1, not {missing}")
    if missing and out.suffix.lower() not in (".png", ".webp", ".tif", ".tiff"):
        raise InputError("missing pieces are transparent cells, so --out must be a .png, .webp or .tiff")
    (given, answer), form = scramble_picture(image, *_sizes(grid, piece), Damage(erosion, missing, rotation), seed)
    if missing and form.mode == "CMYK":
        raise InputError(f"missing pieces are transparent cells, which CMYK cannot have; convert {image} to RGB")
    pieces = np.asarray(given.elements)
    write_raster(assemble_uneven(list(pieces), np.arange(len(pieces)), given.grid, form), form, out)
    remember(out)
    if as_json:
        print(json.dumps({"grid": given.grid, "slots": answer.slots.tolist(), "turns": answer.turns.tolist()}))
    else:
        print(printable(f"{out}: {len(pieces)} pieces of {Size(*pieces.shape[1:3])} px on a {given.grid} grid"))
