"""A comparison as Markdown, LaTeX or CSV, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from posdiff.core.errors import InputError
from posdiff.evaluation.comparison import Cell, Row
from posdiff.evaluation.summaries import describe_estimate, describe_number, metric_label
from posdiff.io.console import printable

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


class Entry(NamedTuple):
    text: str
    bold: bool = False


def chosen_metrics(rows: Sequence[Row], wanted: Sequence[str], headline: str) -> list[str]:
    """Without a choice: all of them for one case, and the headline for several."""
    known = [*dict.fromkeys(metric for _, metric in rows[0].cells), "seconds"]
    if unknown := [metric for metric in wanted if metric not in known]:
        raise InputError(f"there is no metric {unknown[0]!r}; there are {', '.join(known)}")
    return list(wanted) or (known[:-1] if len(rows[0].seconds) == 1 else [headline])


def _entry(row: Row, case: str, metric: str) -> Entry:
    if metric == "seconds":
        return Entry(f"{row.seconds[case]:.3f}" if row.seconds[case] else "")
    cell = row.cells[case, metric]
    if cell.deviation is None:
        return Entry(describe_estimate(metric, cell._asdict()), cell.best)
    return Entry(f"{describe_number(metric, cell.mean)} ± {describe_number(metric, cell.deviation)}", cell.best)


def _p(cell: Cell) -> Entry:
    return Entry("" if cell.p is None else f"{cell.p:.3f}")


def entries(rows: Sequence[Row], metrics: Sequence[str], headline: str) -> list[list[Entry]]:
    """The header, then a line for each row. A p value follows the headline metric, or else the first."""
    tested = next((metric for metric in (headline, *metrics) if metric in metrics and metric != "seconds"), None)
    table = [[Entry("model")], *([Entry(" ".join(printable(row.label).split()))] for row in rows)]
    for case in rows[0].seconds:
        for metric in metrics:
            table[0].append(Entry(("" if case == "all" else f"{case} ") + metric_label(metric)))
            table[0] += [Entry("p")] * (metric == tested and len(rows) > 1)
            for line, row in zip(table[1:], rows, strict=True):
                line.append(_entry(row, case, metric))
                line += [_p(row.cells[case, metric])] if metric == tested and len(rows) > 1 else []
    if any(row.systems[0].parameters for row in rows):
        for line, size in zip(table, [("parameters", "training FLOPs"), *map(_size, rows)], strict=True):
            line += map(Entry, size)
    return table


def _size(row: Row) -> tuple[str, str]:
    parameters, flops = row.systems[0].parameters, row.systems[0].notes.get("flops")
    return f"{parameters:,}" if parameters else "", f"{flops:.1e}" if flops else ""


def as_markdown(table: list[list[Entry]]) -> str:
    def escaped(entry: Entry, is_name: bool) -> str:
        text = re.sub(r"[\\|*_`\[\]<>&~$]", r"\\\g<0>", entry.text) if is_name else entry.text
        return f"**{text}**" if entry.bold else text

    lines = [[escaped(entry, not (row and at)) for at, entry in enumerate(line)] for row, line in enumerate(table)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_latex(table: list[list[Entry]]) -> str:
    def escaped(entry: Entry) -> str:
        text = entry.text.translate(str.maketrans(_LATEX))
        return rf"\textbf{{{text}}}" if entry.bold else text

    header, *body = (" & ".join(map(escaped, line)) + r" \\" for line in table)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def as_csv(rows: Sequence[Row], metrics: Sequence[str]) -> str:
    """A line for each row, case and metric, unrounded."""
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerow(["model", "runs", "case", "metric", *Cell._fields, "seconds", "parameters", "training_flops"])
    for row in rows:
        label = re.sub(r"^(?=\s*[=+\-@])", "'", printable(row.label))  # or a spreadsheet would run it as a formula
        size = row.systems[0].parameters or None, row.systems[0].notes.get("flops")
        for (case, metric), cell in row.cells.items():
            if not metrics or metric in metrics:
                writer.writerow([label, len(row.systems), case, metric, *cell, row.seconds[case] or None, *size])
    return buffer.getvalue().rstrip("\n")
