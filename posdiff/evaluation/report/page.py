"""Findings as HTML. The template escapes everything, and pictures are inlined."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
from PIL import Image

from posdiff.core.errors import InputError, without_secrets
from posdiff.evaluation.comparison import Row
from posdiff.evaluation.report.curves import charts
from posdiff.evaluation.report.findings import Findings
from posdiff.evaluation.system import System
from posdiff.evaluation.tables import Entry, entries
from posdiff.io.images import encode_image, opaque
from posdiff.io.staging import write_text

_EXAMPLE_SIDE = 560


def _inline(picture: Image.Image, ending: str = "jpeg") -> str:
    if ending == "jpeg":
        picture = opaque(picture).copy()
        picture.thumbnail((_EXAMPLE_SIDE, _EXAMPLE_SIDE))
    return f"data:image/{ending};base64,{base64.b64encode(encode_image(picture, ending, quality=88)).decode()}"


def _what_it_is(system: System) -> str:
    if system.predictions:
        return "A file of predictions."
    if len(system.configs) > 1:
        return f"A vote of {', '.join(config.method.kind for config in system.configs)}."
    words = system.configs[0].in_words() + (f"; {system.parameters:,} weights" if system.parameters else "")
    if system.run and system.notes.get("step") is not None:
        words += f", from step {system.notes['step']:,} of {system.run.train.steps:,}"
    return f"{words}."


def _tables(findings: Findings) -> list[list[list[Entry]]]:
    """One for each case, so that none is too wide."""
    metrics = list(dict.fromkeys(metric for _, metric in findings.rows[0].cells))

    def only(row: Row, case: str) -> Row:
        return row._replace(seconds={case: row.seconds[case]})

    return [
        entries([only(row, case) for row in findings.rows], [*metrics, "seconds"], findings.task.headline)
        for case in findings.rows[0].seconds
    ]


def check_target(target: Path) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so its name must end in .html, not {target}")


def write_report(sections: Sequence[Findings], overrides: Sequence[str], target: Path) -> None:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    helpers = {"charts": charts, "inline": _inline, "tables": _tables, "what_it_is": _what_it_is}
    write_text(target, template.render(sections=sections, overrides=[*map(without_secrets, overrides)], **helpers))
