"""How solving grows with the pieces: python -m bench.large_puzzles IMAGE [GRID]..."""

import resource
import sys
import time
from pathlib import Path

import torch

import posdiff
from posdiff.core.grid import Grid, Size
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.pieces import Damage
from posdiff.puzzle.scrambling import scramble_picture

GRIDS = "16x18", "50x60", "150x200", "128x256"


def main(image: str, *grids: str) -> None:
    tune_process()
    solver = posdiff.load("puzzle")
    print(f"{torch.get_num_threads()} thread(s)")
    for grid in map(Grid.parse, grids or GRIDS):
        example, times = scramble_picture(Path(image), grid, Size(32, 32), Damage(), seed=0)[0], []
        for _ in range(3 if grid.cells < 1000 else 1):
            start = time.perf_counter()
            solution = solver.solve(example.given.elements, grid)
            times.append(time.perf_counter() - start)
        direct = solver.task.score(solution, example)["direct"].value
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{grid.cells} pieces: {min(times):.2f} s, direct {direct:.1%}, peak of the process {peak:.2f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
