"""What `posdiff order --out` writes: the input in its new order, or a strip of thumbnails."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from posdiff.cli.ordering import Answer
from posdiff.core.errors import InputError
from posdiff.io.images import IMAGE_ENDINGS, write_image
from posdiff.io.outputs import check_replaceable, remember
from posdiff.io.pdfs import is_pdf
from posdiff.io.staging import write_text
from posdiff.sequence.drawing import thumbnails
from posdiff.sequence.readers.media import MediaRequest
from posdiff.sequence.readers.spans import Request


def _is_a_picture(out: Path) -> bool:
    return out.suffix.lower()[1:] in IMAGE_ENDINGS and not out.is_dir()


def check_output(request: Request, source: Path, out: Path, has_pictures: bool, overwrite: bool) -> None:
    if isinstance(request, MediaRequest):
        if not (request.can_save(out) or _is_a_picture(out)):
            raise InputError(f"for {source}, --out is {request.outputs} or a picture such as strip.png; not {out}")
    elif out.is_dir() or is_pdf(out) or (_is_a_picture(out) and not has_pictures):
        raise InputError(f"for {source}, --out is a text file{' or a picture' * has_pictures}; not {out}")
    inputs, target = {path.resolve() for path in (source, *request.files)}, out.resolve()
    if inputs.intersection([target, *target.parents]):
        raise InputError(f"--out {out} would overwrite the input, or lie within it; choose another name")
    if not overwrite and not out.is_dir():
        check_replaceable(out)


def write_output(answers: Sequence[Answer], out: Path, renumber: bool, overwrite: bool) -> None:
    (request, _, given, _), solution = answers[0].problem, answers[0].solution
    if isinstance(request, MediaRequest) and request.can_save(out):
        return request.save(answers[0].slots().argsort(), out, overwrite)
    if _is_a_picture(out) and given and solution:
        write_image(thumbnails(given, solution, request.passage.ordered(request.source, np.arange(len(given)))), out)
    else:
        text = "".join(one.problem.request.written(one.slots(), renumber) for one in answers)
        write_text(out, text.encode(errors="backslashreplace").decode())
    remember(out)
