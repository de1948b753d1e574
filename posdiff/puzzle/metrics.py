"""Direct, neighbour and perfect accuracy."""

import numpy as np
from numpy.typing import NDArray

from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet, Example, Ints, Solution
from posdiff.core.task import Score, Scores
from posdiff.puzzle.pieces import whole_views


def puzzle_scores(solution: Solution, answer: Solution, grid: Grid, rotation: bool) -> Scores:
    """With rotation, a piece needs its turn right too, up to one turn of the whole picture."""
    views = whole_views(solution.slots, solution.turns, grid, rotation)
    direct = max(float(((slots == answer.slots) & (turns == answer.turns)).mean()) for slots, turns in views)
    wanted = seams_of(answer, grid)
    neighbour = Score(len(wanted & seams_of(solution, grid)) / max(len(wanted), 1), float(bool(wanted)))
    return {"direct": Score(direct), "neighbour": neighbour, "perfect": Score(float(direct == 1), yes_or_no=True)}


def pieces_in_place(solution: Solution, example: Example) -> NDArray[np.bool_]:
    """A piece is right in any cell that should show the same pixels, as the blank pieces of a page are all alike."""
    given, answer = example
    look = looks(given)
    wanted = np.full((given.grid.cells, 2), -1)
    wanted[answer.slots] = np.stack([look, answer.turns], 1)
    views = whole_views(solution.slots, solution.turns, given.grid, given.rotation)
    return max(((wanted[slots] == np.stack([look, turns], 1)).all(1) for slots, turns in views), key=np.sum)


def looks(given: ElementSet) -> Ints:
    """A number for each piece, equal for identical ones."""
    return np.unique([hash(piece.tobytes()) for piece in given.elements], return_inverse=True)[1]


def has_twin(look: Ints) -> NDArray[np.bool_]:
    return np.bincount(look)[look] > 1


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
