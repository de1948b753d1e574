"""Direct, neighbour and perfect accuracy."""

import numpy as np

from posdiff.core.grid import Grid
from posdiff.core.sets import Solution
from posdiff.core.task import Score, Scores
from posdiff.puzzle.pieces import whole_views


def puzzle_scores(solution: Solution, answer: Solution, grid: Grid, rotation: bool) -> Scores:
    """With rotation, a piece needs its turn right too, up to one turn of the whole picture."""
    views = whole_views(solution.slots, solution.turns, grid, rotation)
    direct = max(float(((slots == answer.slots) & (turns == answer.turns)).mean()) for slots, turns in views)
    wanted = seams_of(answer, grid)
    neighbour = Score(len(wanted & seams_of(solution, grid)) / max(len(wanted), 1), float(bool(wanted)))
    return {"direct": Score(direct), "neighbour": neighbour, "perfect": Score(float(direct == 1), yes_or_no=True)}


def seams_of(solution: Solution, grid: Grid) -> set[frozenset[int]]:
    """The pairs of sides that touch."""
    board = np.full(grid, -1)
    board.flat[solution.slots] = np.arange(len(solution.slots))
    seams: set[frozenset[int]] = set()
    for direction, (first, second) in enumerate([(board[:, :-1], board[:, 1:]), (board[:-1], board[1:])]):
        both = (first >= 0) & (second >= 0)
        sides = [
            (4 * piece + (facing + solution.turns[piece]) % 4).tolist()
            for piece, facing in ((first[both], direction), (second[both], direction + 2))
        ]
        seams.update(map(frozenset, zip(*sides, strict=True)))
    return seams
