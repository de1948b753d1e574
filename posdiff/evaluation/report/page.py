"""Findings as HTML. The template escapes everything, and pictures are inlined."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.evaluation.report.findings import Findings
from posdiff.evaluation.summaries import describe_estimate
from posdiff.io.charts import rendered
from posdiff.io.images import encode_image
from posdiff.io.staging import write_text


def _data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _inline(picture: Image.Image) -> str:
    picture = picture.convert("RGB")
    picture.thumbnail((1000, 1000))
    return _data_url(encode_image(picture, "jpg", quality=88), "jpeg")


def _charts(runs: Sequence[Findings]) -> str:
    figure = Figure((12, 3.6), dpi=130, layout="constrained")
    panels: Any = figure.subplots(1, 3)
    handles = []
    for index, run in enumerate(runs):
        colour = f"C{index % 10}"
        for axes, key, style in ((panels[0], "loss", "-"), (panels[1], "val_score", "o-")):
            rows = [row for row in run.rows if row.get(key) is not None]
            (line,) = axes.plot([row["step"] for row in rows], [row[key] for row in rows], style, color=colour)
        handles.append(line)
        panels[2].plot(list(run.by_size), [one.mean for one in run.by_size.values()], "o-", color=colour)
        for size, one in run.by_size.items():
            if one.low is not None:
                panels[2].vlines(size, one.low, one.high, color=colour, alpha=0.5)
    metric = " / ".join(dict.fromkeys(run.headline for run in runs))
    titles = ("Training loss", f"Validation {metric}", f"{metric} by set size")
    for axes, title, label in zip(panels, titles, ("step", "step", "elements"), strict=True):
        axes.set(title=title, xlabel=label)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.grid(alpha=0.25)
    for text in figure.legend(handles, [run.name for run in runs], loc="outside lower center", ncols=4).get_texts():
        text.set_parse_math(False)
    return _data_url(encode_image(rendered(figure), "png"), "png")


def write_report(runs: Sequence[Findings], target: Path) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so its name must end in .html, not {target}")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    metrics = {name: None for run in runs for result in run.summary.values() for name in result["metrics"]}
    write_text(
        target,
        template.render(runs=runs, metrics=metrics, charts=_charts(runs), inline=_inline, describe=describe_estimate),
    )
