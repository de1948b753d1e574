"""Arguments that several commands take, and what they come to."""

import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posdiff.core.errors import InputError

if TYPE_CHECKING:
    from posdiff.core.sets import ElementSet, Ints, Solution
    from posdiff.core.task import Task
    from posdiff.solver import Solver

MODEL_HELP = (
    "A run folder, a .safetensors file, hf-hub:OWNER/NAME, "
    "puzzle, shreds, paikin-tal, gallagher, pomeranz, text, likelihood or random."
)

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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Also replace files that posdiff did not write.")]
Animation = Annotated[Path | None, typer.Option(help="Save the reverse process as a .gif, .webp or .png.")]
Positions = Annotated[Path | None, typer.Option(help="Save a picture of the predicted positions.")]


def split_overrides(arguments: Sequence[str], what: str) -> tuple[list[str], list[str]]:
    """The names of things, and the key=value among them. A sweep's folders may have = in their names."""
    overrides = [one for one in arguments if re.match(r"\s*[\w.]+\s*=", one) and not os.path.exists(one)]
    if len(overrides) == len(arguments):
        raise InputError(f"name at least one {what}")
    return [one for one in arguments if one not in overrides], overrides


def _for_any_task(model: str, overrides: list[str], task: str) -> list[str]:
    from posdiff.config.model_file import find_model, suits_any_task

    return [f"task.kind={task}", *overrides] if suits_any_task(find_model(model)) else overrides


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imports make objects that last, and searching them for garbage slows both start and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_without_garbage_collection()
def task_of(model: str, overrides: list[str], task: str) -> "Task":
    """Without building the model, which may first have to download."""
    from posdiff.config.model_file import find_model, read_configs
    from posdiff.config.overrides import outside

    return read_configs(find_model(model), outside(_for_any_task(model, overrides, task), "seed"))[0].task


@_without_garbage_collection()
def open_solver(model: str, device: str | None, overrides: list[str], task: str) -> "Solver":
    """`task` is for a model that suits any."""
    from posdiff.solver import load

    solver = load(model, device=device, overrides=_for_any_task(model, overrides, task))
    if sys.modules.get("torch"):  # some methods never load it
        from posdiff.nn.hardware import tune_process

        tune_process()
    return solver


def check_targets(
    sources: Sequence[Path], *targets: Path | None, overwrite: bool, animation: Path | None = None
) -> None:
    from posdiff.io.charts import check_animation_target
    from posdiff.io.images import check_image_target
    from posdiff.io.outputs import check_replaceable

    outputs = [path.resolve() for path in (*targets, animation) if path]
    inputs = {path.resolve() for path in sources}
    if len(set(outputs)) < len(outputs) or inputs.intersection(outputs):
        raise InputError("an output would overwrite the input or another output; give each a name of its own")
    for output in outputs:
        if folder := next((parent for parent in output.parents if parent in inputs), None):
            raise InputError(f"{output} would lie among the tiles in {folder}; write it outside that folder")
    for target in filter(None, targets):
        check_image_target(target)
    if animation:
        check_animation_target(animation)
    for target in filter(None, () if overwrite else (*targets, animation)):
        check_replaceable(target)


def save_pictures(
    solver: "Solver",
    given: "ElementSet",
    solution: "Solution",
    shown_at: "Ints",
    animation: Path | None,
    positions: Path | None,
) -> None:
    from posdiff.evaluation import figures
    from posdiff.io.charts import write_animation
    from posdiff.io.images import write_image
    from posdiff.io.outputs import remember

    if animation:
        write_animation(figures.animation(solver.task, given, solution, shown_at), animation)
        remember(animation)
    if positions:
        write_image(figures.positions_picture(solver.task, given, solution), positions)
        remember(positions)
