"""How solving grows with the pieces: python -m bench.large_puzzles IMAGE. Needs all of posdiff."""

import resource
import sys
import time
from pathlib import Path

import posdiff
from posdiff.core.grid import Grid, Size
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.pieces import Damage
from posdiff.puzzle.readers import scramble_picture


def main(image: Path) -> None:
    tune_process()
    solver = posdiff.load("puzzle")
    for grid, repeats in ((Grid(16, 18), 3), (Grid(48, 60), 1)):
        example, times = scramble_picture(image, grid, Size(32, 32), Damage(), seed=0), []
        for _ in range(repeats):
            start = time.perf_counter()
            solution = solver.solve(example.given.elements, grid)
            times.append(time.perf_counter() - start)
        direct = solver.task.score(solution, example)["direct"].value
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{grid.cells} pieces: {min(times):.2f} s, direct {direct:.1%}, peak of the process {peak:.2f} GiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
