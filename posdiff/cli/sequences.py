"""posdiff order and posdiff vote"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.io.console import printable


def order(
    file: Annotated[Path, typer.Argument(help="A sentence a line; for stories, IMAGE<tab>CAPTION a line.")],
    model: Annotated[str, typer.Option(help="A run folder or a .safetensors file.")],
    overrides: options.Overrides = None,
    orders: Annotated[int, typer.Option(min=1, max=100, help="How many of the best orders to list.")] = 3,
    as_json: options.Json = False,
    animation: options.Animation = None,
    positions: options.Positions = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Put sentences, or images with captions, in order."""
    from posdiff.io.text import read_text, tidy
    from posdiff.sequence.readers.unordered import read_lines, read_pages

    options.check_targets(file, positions, animation=animation)
    text = read_text(file, encoding)
    lines = [tidy(line) for _, line in read_lines(text, file)]
    solver = options.open_solver(model, device, overrides, lambda: "sentences")
    elements: list[Any] = lines
    if solver.task.element == "captioned image":
        lines, elements = map(list, zip(*read_pages(text, file), strict=True))
    elif solver.task.element != "text":
        raise InputError(f"{model} is a model for the task '{solver.task.kind}', not for sentences or stories")
    solution = solver.solve(elements, orders=orders)
    options.save_pictures(solver, solver.task.accept(elements, None, False), solution, animation, positions)

    ranking = solution.slots.argsort()
    if as_json:
        alternatives = [{"slots": slots.tolist(), "score": score} for slots, score in solution.alternatives]
        arrays = {"slots": solution.slots.tolist(), "confidence": solution.confidence.tolist()}
        print(json.dumps({**arrays, "ordered": [lines[index] for index in ranking], "alternatives": alternatives}))
        return
    for place, index in enumerate(ranking, 1):
        print(f"{place:>3}  {solution.confidence[index]:4.0%}  {printable(lines[index])}")
    for slots, _ in solution.alternatives[1:]:
        print("next best:", *solution.slots[slots.argsort()] + 1)


def vote(
    models: Annotated[list[str], typer.Argument(help="Run folders or .safetensors files of one task.")],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
) -> None:
    """Join models into one that orders by Sort Story's top-3 voting."""
    from posdiff.config.model_file import find_model, read_models, write_ensemble

    if out.exists():
        raise InputError(f"{out} already exists; remove it or choose another --out")
    members = [member for model in models for member in read_models(find_model(model))[0]]
    write_ensemble(out, members)
    print(printable(f"{out}: {len(members)} models"))
