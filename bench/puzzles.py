"""The rows of the puzzle tables, with calibration: python -m bench.puzzles MODEL SHARDS [ROW]... [KEY=VALUE]...

A piece counts as right in any cell that should show the same pixels, as blank pieces of a page are interchangeable.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import posdiff
from posdiff.core.calibration import calibration_error
from posdiff.core.sets import Floats
from posdiff.evaluation.evaluator import Solved, solve_source
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.metrics import has_twin, looks, pieces_in_place, seams_of

SURE = 0.9
ROWS = {
    "clean": "grids=12x12",
    "missing": "grids=12x12 missing=0.1",
    "rotated": "grids=12x12 rotation=true",
    "12x12": "grids=12x12 erosion=2",
    "10x10": "grids=10x10 piece=50 erosion=5",
    "5x5": "grids=5x5 piece=108 erosion=6",
    "3x3": "grids=3x3 piece=144 erosion=24",
}
OTHER_ROWS = {
    "6x6": "grids=6x6",
    "3x3-5": "grids=3x3 piece=74 erosion=5",
    "mit432": "grids=18x24 piece=28 resize=false",
    "strips": "grids=1x20 piece=1980x68 resize=false",
    "tiles": "grids=11x19 piece=180x72 resize=false",
}


class Marked(NamedTuple):
    right: NDArray[np.bool_]
    seams: float  # the share that is right, of those between pieces that are not blank
    confidence: Floats
    seconds: float


def marked(solved: Solved) -> Marked:
    (given, answer), solution = solved.example, solved.solution
    right, twinned = pieces_in_place(solution, solved.example), has_twin(looks(given))
    seams = {seam for seam in seams_of(answer, given.grid) if not any(twinned[side // 4] for side in seam)}
    share = len(seams & seams_of(solution, given.grid)) / max(len(seams), 1)
    return Marked(right, share, solution.confidence, solved.outcome.seconds)


def solved_row(model: str, shards: str, row: str, overrides: Sequence[str]) -> Iterator[Solved]:
    task = [f"task.{change}" for change in (ROWS | OTHER_ROWS)[row].split()]
    return solve_source(posdiff.load(model, overrides=[*task, *overrides]), open_source(shards, "puzzle"))


def main(model: str, shards: str, *rest: str) -> None:
    tune_process()
    overrides = [word for word in rest if "=" in word]
    print(f"{'':8} direct  whole  seams  calibration error  seconds  sure and wrong")
    for row in [word for word in rest if word not in overrides] or ROWS:
        right, seams, confidence, seconds = zip(*map(marked, solved_row(model, shards, row, overrides)), strict=True)
        direct, whole = (100 * np.mean([measure(pieces) for pieces in right]) for measure in (np.mean, np.all))
        error = calibration_error(np.concatenate(confidence), np.concatenate(right))
        mistaken = sum(one.mean() < 1 / 2 and sure.mean() > SURE for one, sure in zip(right, confidence, strict=True))
        scores = f"{direct:6.1f} {whole:6.1f} {100 * np.mean(seams):6.1f} {error:18.3f} {np.mean(seconds):8.2f}"
        print(f"{row:8} {scores}  {mistaken} of {len(right)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
