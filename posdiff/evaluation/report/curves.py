"""The report's charts. A row has one colour throughout, and a line for each of its seeds."""

from collections import defaultdict
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from posdiff.config.run import RunConfig
from posdiff.evaluation.report.findings import Findings
from posdiff.io.charts import rendered

_COLUMNS = 3


class Panel(NamedTuple):
    title: str
    x_label: str
    is_score: bool
    meaning: str = ""  # curves share a panel only if this is equal too


def _loss_panel(run: RunConfig) -> Panel:
    parts = [part.kind for part in (run.method, run.denoiser) if part]
    terms = run.method.model_dump(include={"loss", "loss_weight", "target", "pair_weight", "adversarial", "margin"})
    return Panel(f"Training loss: {', '.join(parts)}", "step", False, str(terms))


def _panels(findings: Findings) -> dict[Panel, list[tuple[int, dict[int, float]]]]:
    panels, metric = defaultdict(list), findings.task.headline
    validation = Panel(f"Validation {metric} during training", "step", True)
    for number, row in enumerate(findings.rows):
        if len(findings.by_size[number]) > 1:
            panels[Panel(f"{metric.capitalize()} by set size", "elements", True)].append(
                (number, findings.by_size[number])
            )
        for system in row.systems:
            if system.run and system.folder:
                for panel, key in ((validation, "val_score"), (_loss_panel(system.run), "loss")):
                    if curve := {one["step"]: one[key] for one in system.folder.rows() if one.get(key) is not None}:
                        panels[panel].append((number, curve))
    return dict(sorted(panels.items(), key=lambda item: not item[0].is_score))


def charts(findings: Findings) -> Image.Image | None:
    if not (panels := _panels(findings)):
        return None
    drawn = sorted({number for curves in panels.values() for number, _ in curves})
    columns = 2 if len(panels) in (1, 2, 4) else _COLUMNS
    lines, legend_lines = -(-len(panels) // columns), -(-len(drawn) // _COLUMNS)
    figure = Figure((12, 3.2 * lines + 0.25 * legend_lines), dpi=130, layout="constrained")
    for place, (panel, curves) in enumerate(panels.items(), 1):
        axes: Any = figure.add_subplot(lines, columns, place, title=panel.title, xlabel=panel.x_label)
        for number, curve in curves:
            marker = "o" if panel.is_score or len(curve) == 1 else ""
            axes.plot(list(curve), list(curve.values()), color=f"C{number}", marker=marker, markersize=4, clip_on=False)
        if panel.is_score:
            axes.set_ylim(top=min(axes.get_ylim()[1], 1))
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1, nbins=6)
        axes.grid(alpha=0.25)
    handles = [Line2D([], [], color=f"C{number}") for number in drawn]
    labels = [findings.rows[number].label[-60:] for number in drawn]
    for text in figure.legend(handles, labels, loc="outside lower center", ncols=_COLUMNS, frameon=False).get_texts():
        text.set_parse_math(False)
    return rendered(figure)
