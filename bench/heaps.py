"""How well mixed pictures are told apart: python -m bench.heaps SHARDS. Each three in a row make one heap."""

import sys
import time
from itertools import accumulate

import numpy as np

import posdiff
from posdiff.core.grid import Grid
from posdiff.core.sets import Ints, Solution
from posdiff.io.examples import evaluation_cases
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.metrics import seams_of
from posdiff.puzzle.task import PuzzleTask

GRIDS = Grid(9, 11), Grid(10, 10), Grid(8, 13)


def seams_in_the_heap(solution: Solution, grid: Grid, members: Ints) -> set[frozenset[int]]:
    return {frozenset(4 * members[side // 4] + side % 4 for side in seam) for seam in seams_of(solution, grid)}


def main(shards: str) -> None:
    tune_process()
    solver, records, results = posdiff.load("puzzle"), enumerate(open_source(shards, "puzzle")), []
    for some in zip(*[records] * len(GRIDS), strict=False):
        examples = [
            evaluation_cases(PuzzleTask(grids=(grid,)), record, index, 0)[0][1]
            for grid, (index, record) in zip(GRIDS, some, strict=True)
        ]
        began = time.perf_counter()
        found = solver.solve(np.concatenate([one.given.elements for one in examples]), pictures="auto")
        seconds, wanted, got = time.perf_counter() - began, set(), set()
        for (given, answer), end in zip(examples, accumulate(grid.cells for grid in GRIDS), strict=True):
            wanted |= seams_in_the_heap(answer, given.grid, np.arange(end - len(given), end))
        for picture, grid in enumerate(found.grids):
            members = np.flatnonzero(found.picture == picture)
            got |= seams_in_the_heap(found.reordered(members), grid, members)
        results.append((len(wanted & got) / len(wanted), sorted(found.grids) == sorted(GRIDS), seconds))
    seams, frames, times = np.array(results).T
    print(f"{len(results)} heaps: {seams.mean():.1%} of seams right, and {seams.min():.1%} in the worst")
    print(f"all three frames right in {frames.sum():.0f}; {np.median(times):.1f} s a heap")


if __name__ == "__main__":
    main(sys.argv[1])
