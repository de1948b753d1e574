"""What `posdiff order` does with each request, and how it says the answer."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Ints, Ranked, Solution
from posdiff.core.task import Task
from posdiff.io.console import log, printable
from posdiff.io.pdfs import is_pdf
from posdiff.io.text import read_input, tidy
from posdiff.sequence.readers.captions import story_request
from posdiff.sequence.readers.media import is_media, media_request
from posdiff.sequence.readers.picture_rows import names_pictures
from posdiff.sequence.readers.requests import read_requests
from posdiff.sequence.readers.spans import Request, Unit
from posdiff.sequence.readers.typed import find_element, looks_english
from posdiff.solver import Solver

_TEXTS_AT_ONCE = 16


def with_usual_model(file: Path, unit: Unit, encoding: str | None) -> tuple[str, list[Request]]:
    """The shipped model that suits the file, and its requests. It is read once, as it may be standard input."""
    if is_media(file):
        request = media_request(file, encoding)
        has_captions = any(caption for _, caption in request.content or ())
        return "pages" if is_pdf(file) else "story" if has_captions else "frames", [request]
    text = read_input(file, encoding)
    if unit == "auto" and names_pictures(text, file):
        return "story", [story_request(text, file)]
    return "text", read_requests(text, file, unit)


class Problem(NamedTuple):
    """What the solver gets of a request. A blank entry of a JSON list keeps its place, and is no part of it."""

    request: Request
    members: Ints  # the request's elements that are in `given`
    given: ElementSet | None  # None if the request has an error
    pins: dict[int, int]


def posed(request: Request, task: Task, first: str | None, last: str | None) -> Problem:
    elements = request.passage.elements
    members = np.flatnonzero([bool(one.reading) for one in elements])
    try:
        if request.error:
            raise InputError(request.error)
        readable = [one for one in elements if one.reading]
        given = task.accept(request.content or [one.reading for one in readable], None, False)
        asked = _pins([one.reading for one in readable], [one.span.of(request.source) for one in readable], first, last)
        stated = {element: rank for element, rank in request.passage.pins.items() if rank not in asked.values()}
        return Problem(request, members, given, stated | asked)
    except InputError as error:
        return Problem(replace(request, error=str(error)), members, None, {})


def _pins(readings: list[str], shown: list[str], first: str | None, last: str | None) -> dict[int, int]:
    pins, wanted = {}, [one for one in ((first, "--first", 0), (last, "--last", -1)) if one[0]]
    for words, option, rank in wanted:
        words = next((one for one in shown if str(words).endswith(f"/{one}")), words)  # a file, with its folder
        has_label = not any(tidy(str(words)).casefold() in one.casefold() for one in readings)
        pins[find_element(shown if has_label else readings, str(words), option)] = rank
    if len(pins) < len(wanted) and len(readings) > 1:
        raise InputError("--first and --last name the same element")
    return pins


def warn_of(problems: Sequence[Problem]) -> None:
    for request, members, given, _ in problems:
        name = request.place if len(problems) > 1 else "the text"
        if given and len(members) == 1:
            log.warning(
                f"{name} has only one {'element' if request.content else 'sentence'}, so there is nothing to order"
            )
        elif given and not request.content and not looks_english(list(given.elements)):
            log.warning(f"{name} does not look like English; a model that knows only English will order it badly")


@dataclass(frozen=True)
class Answer:
    problem: Problem
    solution: Solution | None = None
    log_odds: float | None = None  # of the input's own order, against the solution

    def slots(self, solved: Ints | None = None) -> Ints:
        """For all the request's elements."""
        slots, members = np.arange(len(self.problem.request.passage.elements)), self.problem.members
        if self.solution is not None:
            slots[members] = members[self.solution.slots if solved is None else solved]
        return slots

    @property
    def confidence(self) -> list[float]:
        confidence = np.ones(len(self.slots()))
        confidence[self.problem.members] = self.solution.confidence if self.solution else 1
        return confidence.tolist()

    @property
    def alternatives(self) -> list[Ranked]:
        return (
            [Ranked(self.slots(slots), score) for slots, score in self.solution.alternatives] if self.solution else []
        )

    @property
    def input_chance(self) -> float | None:
        """That the input's order is the right one, if either it or the solution is."""
        if (self.slots() == np.arange(len(self.slots()))).all():
            return 1.0
        # sigmoid(log_odds), without SciPy, whose import would slow the start
        return None if self.log_odds is None else float(np.exp(-np.logaddexp(0, -self.log_odds)))

    def as_json(self, renumber: bool) -> str:
        request, slots = self.problem.request, self.slots()
        if request.error:
            return json.dumps({"error": f"{request.place}: {request.error}", "record": request.other_fields}) + "\n"
        fields = {
            "slots": slots.tolist(),
            "confidence": self.confidence,
            "ordered": request.passage.ordered(request.source, slots, renumber),
            "text": request.text(slots, renumber).strip("\n"),
            "key": request.passage.key(request.source, slots),
            "alternatives": [{"slots": order.tolist(), "score": score} for order, score in self.alternatives],
            "input_chance": self.input_chance,
            "record": request.other_fields,
        }
        return json.dumps(fields) + "\n"

    def as_plain(self, renumber: bool) -> str:
        """Only a terminal needs control characters spelled out."""
        text = self.problem.request.written(self.slots(), renumber).encode(errors="backslashreplace").decode()
        return "\t".join(map(printable, text.split("\t"))) if sys.stdout.isatty() else text

    def as_table(self, renumber: bool) -> str:
        request, slots = self.problem.request, self.slots()
        if request.error:
            return printable(f"{request.place}: {request.error}") + "\n"
        rows = zip(
            np.array(self.confidence)[slots.argsort()],
            request.passage.ordered(request.source, slots, renumber),
            strict=True,
        )
        lines = [f"{place:>3}  {chance:4.0%}  {printable(tidy(text))}" for place, (chance, text) in enumerate(rows, 1)]
        if key := request.passage.key(request.source, slots):
            lines.append(f"key: {key}")
        lines += [f"next best: {' '.join(map(str, slots[order.argsort()] + 1))}" for order, _ in self.alternatives[1:]]
        if self.input_chance == 1:
            lines.append("the input is already in this order")
        elif self.input_chance is not None:
            lines.append(
                f"the input's own order: {self.input_chance:.0%}, against {1 - self.input_chance:.0%} for this one"
            )
        return "\n".join(lines) + "\n"


def warn_of_guesses(answer: Answer, solver: Solver) -> None:
    request, _, given, pins = answer.problem
    if not (request.content and given and len(given) > 1):
        return
    if not solver.method.has_direction and not pins:
        log.warning("which way time runs is a guess, so the order may be reversed; --first or --last settles it")
    if is_pdf(Path(request.place)) and (scans := sum(text is None for _, text in given.elements)):
        log.warning(f"{scans} of the {len(given)} pages hold no text, and go by their looks alone; OCR would help")


def answers(solver: Solver, problems: Sequence[Problem], orders: int) -> Iterator[Answer]:
    for start in range(0, len(problems), _TEXTS_AT_ONCE):
        some = problems[start : start + _TEXTS_AT_ONCE]
        sound = [(one.given.elements, one.pins) for one in some if one.given]
        solutions = iter(solver.solve_many([one for one, _ in sound], pins=[pins for _, pins in sound], orders=orders))
        for problem in some:
            if problem.given is None:
                yield Answer(problem)
                continue
            solution, as_given = next(solutions), np.arange(len(problem.given))
            breaks_a_pin = any(element != rank % len(as_given) for element, rank in problem.pins.items())
            log_odds = -np.inf if breaks_a_pin else solver.log_odds(problem.given.elements, solution, as_given)
            yield Answer(problem, solution, log_odds)
