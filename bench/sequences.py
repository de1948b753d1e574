"""Pages and frames: python -m bench.sequences MODEL SHARDS [--masked] [KEY=VALUE]...

There is a row for each folder that was packed. --masked takes out every line that is only a number, and the numbers in
a page's first and last three lines, but for those that label a heading, caption or equation.
"""

import re
import sys
import time
from collections import defaultdict

import numpy as np

import posdiff
from posdiff.core.calibration import calibration_error
from posdiff.io.shards import metadata
from posdiff.io.sources import open_source
from posdiff.sequence.metrics import order_scores

_PAGE_NUMBER = re.compile(r"(page )?\W*([A-Z]-)?(\d{1,4}|[ivx]{1,6})( ?(of|/) ?\d+)?\W*", re.IGNORECASE)
_LABEL = re.compile(r"\d+(\.\d+)*\. [A-Z]|\d+\.\d+ [A-Z]|(Figure|Table|Theorem|Lemma) \d|\[\d+\]|.*\(\d+\)$")


def masked(text: str | None) -> str | None:
    lines = [line for line in (text or "").splitlines() if _LABEL.match(line) or not _PAGE_NUMBER.fullmatch(line)]
    kept = (
        line if 3 <= at < len(lines) - 3 or _LABEL.match(line) else re.sub(r"\d+", "", line)
        for at, line in enumerate(lines)
    )
    return "\n".join(kept).strip() or None


def main(model: str, shards: str, *rest: str) -> None:
    solver, rows = posdiff.load(model, overrides=[word for word in rest if "=" in word]), defaultdict(list)
    for record in open_source(shards, "story"):
        elements = solver.task.elements(record)  # type: ignore[attr-defined]
        elements = [(image, masked(text)) for image, text in elements] if "--masked" in rest else elements
        began, truth = time.perf_counter(), np.arange(len(elements))
        solution = solver.solve(elements)  # which does not depend on the order that they are listed in
        slots, confidence = solution.slots, solution.confidence
        if not solver.method.has_direction:
            slots = max(slots, truth[-1] - slots, key=truth.dot)
            confidence = np.where(2 * slots == truth[-1], confidence, 2 * confidence)
        row = order_scores(slots, truth)["tau"].value, slots == truth, confidence, time.perf_counter() - began
        for name in ("all", metadata(record)["name"].partition("/")[0]):
            rows[name].append(row)
    for name, results in rows.items():
        taus, right, confidences, seconds = zip(*results, strict=True)
        error, spread = (
            calibration_error(*map(np.concatenate, (confidences, right))),
            1.96 * np.std(taus) / len(taus) ** 0.5,
        )
        print(
            f"{name}, {len(taus)}: tau {np.mean(taus):.3f} ± {spread:.3f}, {sum(map(np.all, right))} wholly right, "
            f"calibration error {error:.3f}, {np.mean(seconds):.2f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
