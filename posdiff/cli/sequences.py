"""posdiff order and posdiff vote"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from posdiff.cli import options
from posdiff.core.errors import InputError
from posdiff.io.console import log, printable, progress

if TYPE_CHECKING:
    from posdiff.core.sets import Solution
    from posdiff.sequence.readers.typed import Typed

_TEXTS_AT_ONCE = 16


def order(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] [KEY=VALUE]...",
            help="Lines, prose, a list or JSON; for stories, IMAGE<tab>CAPTION a line. Or standard input, as - or "
            "nothing. Then changes to the model's config.",
        ),
    ] = None,
    model: Annotated[
        str, typer.Option(help="A run folder, a .safetensors file, hf-hub:OWNER/NAME, text, likelihood or random.")
    ] = "text",
    unit: Annotated[
        Literal["auto", "sentence", "line", "paragraph"], typer.Option(help="What the elements are.")
    ] = "auto",
    first: Annotated[str | None, typer.Option(help="The known opening: some of its words, or its number.")] = None,
    last: Annotated[str | None, typer.Option(help="The known ending, likewise.")] = None,
    orders: Annotated[int, typer.Option(min=1, max=100, help="How many of the best orders to list.")] = 3,
    plain: Annotated[bool, typer.Option("--plain", help="Print only the text, in the form that it came in.")] = False,
    as_json: options.Json = False,
    animation: options.Animation = None,
    positions: options.Positions = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Put sentences, or images with captions, in order. Texts parted by blank lines are each ordered alone."""
    import numpy as np

    from posdiff.io.text import STANDARD_INPUT, read_text, tidy
    from posdiff.sequence.readers.pages import read_pages
    from posdiff.sequence.readers.typed import Typed, read_typed

    names, overrides = options.split_overrides([str(STANDARD_INPUT), *(arguments or [])], "file")
    if len(names) > 2:
        raise InputError(f"expected one file and then key=value, not {names[2]!r}")
    if len(names) == 1 and sys.stdin.isatty():
        raise InputError("name a file to order, or pipe a text in")
    file = Path(names[-1])
    options.check_targets([file], positions, animation=animation)
    if not tidy(content := read_text(file, encoding)):
        raise InputError(f"{file} is empty")
    solver = options.open_solver(model, device, overrides, "sentences")
    sets: list[list[Any]]
    if solver.task.element == "captioned image":
        shown, pages, images = map(list, zip(*read_pages(content, file), strict=True))
        options.check_targets([*filter(None, images)], positions, animation=animation)
        texts, sets = [Typed(shown, "\n".join)], [pages]
    elif solver.task.element == "text":
        texts = read_typed(content, file, unit)
        sets = [text.elements for text in texts]
        _warn_of(sets, file)
    else:
        raise InputError(f"{model} is a model for the task '{solver.task.kind}', not for sentences or stories")
    if len(texts) > 1 and (animation or positions):
        raise InputError(f"{file} holds {len(texts)} texts, and a picture can show only one")
    pins = [_pins(text.elements, first, last) for text in texts]
    given = [solver.task.accept(elements, None, False) for elements in sets]  # so that no text fails after others

    with progress("ordering", len(texts)) as update:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = slice(start, start + _TEXTS_AT_ONCE)
            for number, solution in enumerate(solver.solve_many(sets[some], pins=pins[some], orders=orders), start):
                options.save_pictures(
                    solver, given[number], solution, np.arange(len(sets[number])), animation, positions
                )
                if number and not as_json:
                    print()
                text = texts[number]
                print(_as_json(text, solution) if as_json else _as_text(text, solution, plain), flush=True)
                update(number + 1, "")


def _warn_of(texts: list[list[str]], file: Path) -> None:
    from posdiff.sequence.readers.typed import looks_english

    if len(texts) > 1:
        log.info(f"{file} holds {len(texts)} texts; to order them as the paragraphs of one, add --unit paragraph")
    for number, elements in enumerate(texts, 1):
        name = f"text {number}" if len(texts) > 1 else "the text"
        if len(elements) == 1:
            log.warning(f"{name} has only one sentence, so there is nothing to order")
        elif not looks_english(elements):
            log.warning(f"{name} does not look like English; a model that knows only English will order it badly")


def _pins(elements: list[str], first: str | None, last: str | None) -> dict[int, int]:
    from posdiff.sequence.readers.typed import find_element

    wanted = [(words, option, slot) for words, option, slot in ((first, "--first", 0), (last, "--last", -1)) if words]
    pins = {find_element(elements, words, option): slot for words, option, slot in wanted}
    if len(pins) < len(wanted) and len(elements) > 1:
        raise InputError("--first and --last name the same element")
    return pins


def _as_json(text: "Typed", solution: "Solution") -> str:
    ordered = [text.elements[index] for index in solution.slots.argsort()]
    alternatives = [{"slots": slots.tolist(), "score": score} for slots, score in solution.alternatives]
    arrays = {"slots": solution.slots.tolist(), "confidence": solution.confidence.tolist()}
    return json.dumps({**arrays, "ordered": ordered, "text": text.write(ordered), "alternatives": alternatives})


def _as_text(text: "Typed", solution: "Solution", plain: bool) -> str:
    ranking = solution.slots.argsort()
    ordered = [text.elements[index] for index in ranking]
    if plain:
        return "\n".join(map(printable, text.write(ordered).split("\n")))
    rows = enumerate(zip(solution.confidence[ranking], ordered, strict=True), 1)
    lines = [f"{place:>3}  {confidence:4.0%}  {printable(element)}" for place, (confidence, element) in rows]
    for slots, _ in solution.alternatives[1:]:
        lines.append(f"next best: {' '.join(map(str, solution.slots[slots.argsort()] + 1))}")
    return "\n".join(lines)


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
