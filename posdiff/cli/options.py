"""Arguments that several commands take, and what they come to."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posdiff.core.errors import InputError

if TYPE_CHECKING:
    from posdiff.core.sets import ElementSet, Solution
    from posdiff.solver import Solver

MODEL_HELP = "A run folder, a .safetensors file, puzzle, paikin-tal, gallagher, pomeranz, likelihood or random."

Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. By default a GPU if there is one.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the model's config.")]
RunArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONFIG] [KEY=VALUE]...", help="A YAML file or a bundled name such as puzzle/cpu."),
]
Encoding = Annotated[
    str | None,
    typer.Option(help="Of the text files, such as cp1251. UTF-8, -16, -32 and Windows-1252 need not be named."),
]
Animation = Annotated[Path | None, typer.Option(help="Save the reverse process as a .gif, .webp or .png.")]
Positions = Annotated[Path | None, typer.Option(help="Save a picture of the predicted positions.")]


def open_solver(model: str, device: str | None, overrides: list[str] | None, task: Callable[[], str]) -> "Solver":
    """`task` is asked only for a model that suits any."""
    gc.disable()  # imports make objects that last, and searching them for garbage slows both start and exit
    try:
        from posdiff.config.model_file import find_model, suits_any_task
        from posdiff.solver import load

        path = find_model(model)
        chosen = [f"task.kind={task()}"] if suits_any_task(path) else []
        solver = load(model, device=device, overrides=[*chosen, *(overrides or [])])
        if sys.modules.get("torch"):  # some methods never load it
            from posdiff.nn.hardware import tune_process

            tune_process()
        return solver
    finally:
        gc.freeze()
        gc.enable()


def check_targets(source: Path, *targets: Path | None, animation: Path | None = None) -> None:
    from posdiff.io.charts import check_animation_target
    from posdiff.io.images import check_image_target

    paths = [path.resolve() for path in (source, *targets, animation) if path]
    if len(set(paths)) < len(paths):
        raise InputError("an output would overwrite the input or another output; give each a name of its own")
    for target in filter(None, targets):
        check_image_target(target)
    if animation:
        check_animation_target(animation)


def save_pictures(
    solver: "Solver", given: "ElementSet", solution: "Solution", animation: Path | None, positions: Path | None
) -> None:
    from posdiff.evaluation import figures
    from posdiff.io.charts import write_animation
    from posdiff.io.images import write_image

    if animation:
        write_animation(figures.animation(solver.task, given, solution), animation)
    if positions:
        write_image(figures.positions_picture(solver.task, given, solution), positions)
