"""posdiff order and posdiff vote"""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_ORDERS
from posdiff.io.console import log, printable, progress


def order(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] [KEY=VALUE]...",
            help="Lines, prose, a list, an exam question or JSON; IMAGE<tab>CAPTION a line; a PDF; a folder of "
            "pictures; or a clip. Text may be standard input, as - or nothing. Then changes to the model's config.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The input in its new order: text, a PDF, a folder or a GIF; or a strip.png."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="A run folder, a .safetensors file, hf-hub:OWNER/NAME, likelihood or random. By default text, "
            "story, pages or frames, to suit the input."
        ),
    ] = None,
    unit: Annotated[
        Literal["auto", "sentence", "line", "paragraph"], typer.Option(help="What the elements are.")
    ] = "auto",
    first: Annotated[str | None, typer.Option(help="The known opening: some of its words, or its number.")] = None,
    last: Annotated[str | None, typer.Option(help="The known ending, likewise.")] = None,
    orders: Annotated[int, typer.Option(min=1, max=MAX_ORDERS, help="How many of the best orders to list.")] = 3,
    plain: Annotated[bool, typer.Option("--plain", help="Print only the text, in the form that it came in.")] = False,
    renumber: Annotated[
        bool,
        typer.Option(
            "--renumber", help="Count a list's labels from the first again. Otherwise each moves with its item."
        ),
    ] = False,
    as_json: options.Json = False,
    animation: options.Animation = None,
    positions: options.Positions = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Put sentences, pages, frames or pictures in order. Texts parted by blank lines are each ordered alone."""
    from posdiff.cli import order_output, ordering
    from posdiff.io.text import STANDARD_INPUT
    from posdiff.sequence.readers.media import is_media
    from posdiff.sequence.readers.requests import JsonRequest
    from posdiff.sequence.task import SequenceTask

    names, overrides = options.split_overrides([str(STANDARD_INPUT), *(arguments or [])], "file")
    if len(names) > 2:
        raise InputError(f"expected one file or folder and then key=value, not {names[2]!r}")
    if len(names) == 1 and sys.stdin.isatty():
        raise InputError("name a file to order, or pipe a text in")
    file = Path(names[-1])
    model, requests = (model, []) if model else ordering.with_usual_model(file, unit, encoding)
    kind = "story" if is_media(file) else "sentences"
    task = options.task_of(model, overrides, kind)
    if not isinstance(task, SequenceTask):
        raise InputError(f"{model} is a model for the task '{task.kind}', not for sentences or stories")
    requests = requests or task.requests(file, unit, encoding)
    options.check_targets([file, *requests[0].files], positions, animation=animation, overwrite=overwrite)
    if out:
        order_output.check_output(requests[0], file, out, task.element == "captioned image", overwrite)
    problems = [ordering.posed(request, task, first, last) for request in requests]
    ordering.warn_of(problems)
    failed, has_records = [one.request for one in problems if one.request.error], isinstance(requests[0], JsonRequest)
    if failed and not has_records:
        raise InputError(f"{file}, {failed[0].place}: {failed[0].error}")
    if len(problems) > 1 and (animation or positions):
        raise InputError(f"{file} holds {len(problems)} texts, and a picture can show only one")
    if len(problems) > 1 and not has_records:
        log.info(f"{file} holds {len(problems)} texts; to order them as the paragraphs of one, add --unit paragraph")

    solver, answers = options.open_solver(model, device, overrides, kind), []
    with progress("ordering", len(problems)) as update:
        for number, answer in enumerate(ordering.answers(solver, problems, orders)):
            if (given := answer.problem.given) and answer.solution:
                options.save_pictures(
                    solver, given, answer.solution, answer.problem.members.argsort(), animation, positions
                )
            if as_json or plain:
                text = answer.as_json(renumber) if as_json else answer.as_plain(renumber)
            else:
                text = "\n" * bool(number) + answer.as_table(renumber)
            print(text, end="\n" * (number + 1 == len(problems) and not text.endswith("\n")), flush=True)
            if plain and answer.log_odds is not None and answer.log_odds > 0:
                log.warning(f"{answer.problem.request.place}: the input's own order is likelier than the one proposed")
            ordering.warn_of_guesses(answer, solver)
            answers += [answer] * bool(out)
            update(number + 1, "")
    if out:
        order_output.write_output(answers, out, renumber, overwrite)
    if failed:
        count = f"{len(failed)} of the {len(problems)} records could not be ordered"
        raise InputError(f"{count}; the first is {file}, {failed[0].place}: {failed[0].error}")


def vote(
    models: Annotated[list[str], typer.Argument(help="Run folders or .safetensors files of one task.")],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
) -> None:
    """Join models into one that orders by Sort Story's top-3 voting."""
    from posdiff.config.model_file import find_model, read_models, write_model

    if out.exists():
        raise InputError(f"{out} already exists; remove it or choose another --out")
    members = [member for model in models for member in read_models(find_model(model))[0]]
    if len(members) < 2:
        raise InputError("voting needs two or more models")
    write_model(out, *members)
    print(printable(f"{out}: {len(members)} models"))
