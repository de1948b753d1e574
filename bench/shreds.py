"""True joins among the inked strips of real shreds: python -m bench.shreds MODEL PAGE_FOLDER...

A page's strips are files that are numbered from the left. Pages whose folders' names begin alike share a row.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import posdiff
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.capture.cutting import Hints
from posdiff.puzzle.capture.tiles import read_tiles

INK, LEAST_INK = 128, 1e-3  # a level; and the share of a strip that is darker


def main(model: str, *folders: str) -> None:
    tune_process()
    solver, rows = posdiff.load(model), defaultdict(list)
    for folder in map(Path, folders):
        strips = read_tiles(folder, Hints()).rgb
        solution = solver.solve(strips, (1, len(strips)))  # which does not depend on the order that they are listed in
        slots = solution.slots[[(strip.mean(2) < INK).mean() >= LEAST_INK for strip in strips]]
        joins = (np.diff(slots.argsort().argsort()) == 1).mean()
        rows[folder.name.partition("-")[0]].append((joins, joins == 1, solution.confidence.mean()))
        print(f"{folder.name}: {joins:.0%} of {len(slots) - 1} joins, confidence {solution.confidence.mean():.2f}")
    for name, pages in rows.items():
        joins, whole, confidence = np.mean(pages, 0)
        print(
            f"{name}, {len(pages)} pages: {joins:.1%} of joins, {whole:.0%} wholly right, confidence {confidence:.2f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
