"""Solves a user's puzzle. If its plainest reading leaves doubt, others are tried, and a clearly surer one kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posdiff.core.errors import InputError
from posdiff.core.limits import LARGE_PUZZLE, MIN_FOUND_SIDE
from posdiff.core.sets import Ints, Pictures, Solution
from posdiff.core.task import Pins
from posdiff.puzzle.capture import mirrors
from posdiff.puzzle.capture.lighting import evenly_lit
from posdiff.puzzle.capture.misfits import misfits
from posdiff.puzzle.capture.scrambled import SMEARED, Scrambled
from posdiff.puzzle.capture.surroundings import continues, ring_of
from posdiff.puzzle.pieces import turned, whole_turns, with_whole_turned
from posdiff.puzzle.uneven import check_alike, evened, lying_across

_SURE, _CLEAR_GAIN = 0.97, 0.15  # of the mean confidence
_CLEAR_SHARE = 0.4  # of the doubt: removing it is a clear gain too
_STANDARD_ERRORS = 3.5  # above the count that random turns give, for a turn to prevail


class Told(NamedTuple):
    """None leaves it to be noticed."""

    rotation: bool | None = None
    mirrors: bool | None = None
    pins: Pins | None = None
    pictures: Pictures = 1


class Reading(NamedTuple):
    puzzle: Scrambled  # with its tiles flipped, and turned to lie alike
    rotation: bool
    flips: NDArray[np.bool_]
    quarters: Ints  # of that turn

    def saying(self, finding: str, **changes: Any) -> "Reading":
        return self._replace(puzzle=replace(self.puzzle, findings=[*self.puzzle.findings, finding], **changes))


@dataclass(frozen=True)
class Solved:
    reading: Reading
    solution: Solution

    @property
    def sureness(self) -> float:
        return float(self.solution.confidence[self.solution.picture >= 0].mean())

    @cached_property
    def wrong_way(self) -> NDArray[np.bool_]:
        """Of the pieces that are placed."""
        solution, placed = self.solution, self.solution.picture >= 0
        if len(solution.grids) > 1 or len(placed) > LARGE_PUZZLE:
            return np.zeros(placed.sum(), bool)
        pieces = turned(evened(self.reading.puzzle.rgb, self.reading.rotation), solution.turns)
        return misfits(pieces[placed], solution.slots[placed], solution.grids[0])

    @property
    def doubt(self) -> float:
        return 1 - float((self.solution.confidence[self.solution.picture >= 0] * ~self.wrong_way).mean())

    @property
    def turns(self) -> Ints:
        """np.rot90(np.fliplr(tile) if it is flipped else tile, turns) fits its slot."""
        return (self.solution.turns + self.reading.quarters) % 4


def solve_puzzle(solver: Any, puzzle: Scrambled, told: Told) -> Solved:
    """Deblocked tiles only decide the places: the result holds the stored ones."""
    if puzzle.deblocked is None:
        return _surest(solver, puzzle, told)
    solved = _surest(solver, replace(puzzle, tiles=puzzle.deblocked), told)
    reading = solved.reading
    changes = zip(puzzle.tiles, reading.flips, reading.quarters, strict=True)
    tiles = [np.rot90(np.fliplr(tile) if flip else tile, quarters) for tile, flip, quarters in changes]
    return Solved(reading._replace(puzzle=replace(reading.puzzle, tiles=tiles)), solved.solution)


def _surest(solver: Any, puzzle: Scrambled, told: Told) -> Solved:
    plain = _plainest(puzzle, told)
    if told.mirrors:
        plain = _unflipped(solver, plain)
    best = (_lying_either_way if plain.quarters.any() else _solved)(solver, plain, told)
    for other in _others(solver, plain, told):
        if best.sureness > (_SURE if len(puzzle.tiles) <= LARGE_PUZZLE else _SURE / 2) and not best.wrong_way.any():
            break
        solved = _solved(solver, other(), told)
        if solved.reading.rotation and not plain.rotation and (turn := _prevailing_turn(solved)) is not None:
            # Most pieces lie as they should. Unless a few surely do not, this was the plain reading drawn again.
            solved = Solved(solved.reading, with_whole_turned(solved.solution, -turn % 4))
            if solved.sureness <= _SURE or not (solved.turns.any() or solved.reading.flips.any()):
                continue
        if solved.doubt < best.doubt - min(_CLEAR_GAIN, _CLEAR_SHARE * best.doubt):
            best = solved
    return _anchored(solver, best, told)


def _prevailing_turn(solved: Solved) -> int | None:
    """One that far more pieces share than random turns would explain, and that the board's frame can undo."""
    puzzle, counts = solved.reading.puzzle, np.bincount(solved.solution.turns)
    height, width = puzzle.rgb[0].shape[:2]
    turn, pieces, chance = int(counts.argmax()), counts.sum(), 1 / 4 if height == width else 1 / 2
    is_beyond_chance = counts[turn] > pieces * chance + _STANDARD_ERRORS * (pieces * chance * (1 - chance)) ** 0.5
    can_be_undone = len(solved.solution.grids) == 1 and (puzzle.grid is None or turn in whole_turns(puzzle.grid))
    return turn if is_beyond_chance and counts[turn] > pieces / 2 and can_be_undone else None


def _lying_either_way(solver: Any, plain: Reading, told: Told) -> Solved:
    """The tiles were laid alike, but nothing says which way; and a grid that is told fits only one."""
    solved = _solved(solver, plain, told)
    if told.pins or told.pictures != 1 or not (plain.puzzle.grid or solver.task.upright):
        return solved
    tiles = [np.rot90(tile) for tile in plain.puzzle.tiles]
    other = plain._replace(puzzle=replace(plain.puzzle, tiles=tiles), quarters=plain.quarters + 1)
    if plain.puzzle.grid:
        return max(solved, _solved(solver, other, told), key=lambda one: one.sureness)
    from posdiff.puzzle.upright import most_upright

    (board,) = plain.puzzle.form.views([plain.puzzle.form.over_white(plain.puzzle.solved(solved.solution))])
    return solved if most_upright(board, [0, 1, 3]) == 0 else _solved(solver, other, told)


def _plainest(puzzle: Scrambled, told: Told) -> Reading:
    quarters = lying_across(puzzle.tiles) * (told.rotation is not False)
    reading = Reading(puzzle, bool(told.rotation), np.zeros(len(quarters), bool), quarters)
    if quarters.any():
        tiles = list(map(np.rot90, puzzle.tiles, quarters))
        reading = reading.saying("some tiles are a quarter turned", tiles=tiles)._replace(rotation=True)
    check_alike(reading.puzzle.tiles, puzzle.names)
    return reading


def _others(solver: Any, plain: Reading, told: Told) -> Iterator[Callable[[], Reading]]:
    puzzle, least_side = plain.puzzle, min(plain.puzzle.rgb[0].shape[:2])
    if told.pins or not solver.method.has_adjacency or least_side < MIN_FOUND_SIDE:
        return
    if told.rotation is None and not plain.rotation:
        yield lambda: plain.saying("the pieces are turned (--rotation)")._replace(rotation=True)
    if told.mirrors is None and told.rotation is not False and 2 * len(puzzle.tiles) <= LARGE_PUZZLE:
        yield lambda: _unflipped(solver, plain).saying("some pieces are mirrored (--mirrors), so the whole may be")
    if puzzle.form.is_lossy and not puzzle.inset and least_side >= MIN_FOUND_SIDE + 2 * SMEARED:
        yield lambda: plain._replace(puzzle=replace(puzzle, inset=SMEARED))


def _unflipped(solver: Any, reading: Reading) -> Reading:
    """A piece that was flipped top to bottom is mirrored, and half turned."""
    pieces = evened(reading.puzzle.rgb, rotation=True)
    if (scored := solver.adjacency(np.concatenate([pieces, pieces[:, :, ::-1]]), rotation=True)) is None:
        raise InputError("only a puzzle model that scores seams, such as `puzzle`, can tell which pieces are mirrored")
    order, seams = scored
    flips = mirrors.flips(order, seams.mates, seams.logits)
    tiles = [np.fliplr(tile) if flip else tile for tile, flip in zip(reading.puzzle.tiles, flips, strict=True)]
    quarters = np.where(flips, -reading.quarters, reading.quarters)
    return Reading(replace(reading.puzzle, tiles=tiles), True, flips, quarters)


def _solved(solver: Any, reading: Reading, told: Told) -> Solved:
    def solve(puzzle: Scrambled) -> Solution:
        grid = puzzle.grid if told.pictures == 1 else None
        return solver.solve(puzzle.rgb, grid, rotation=reading.rotation, pins=told.pins, pictures=told.pictures)

    solution = solve(puzzle := reading.puzzle)
    if puzzle.is_photograph and told.pictures == 1 and len(puzzle.tiles) > 1 and not reading.flips.any():
        solution = solve(puzzle := replace(puzzle, tiles=evenly_lit(puzzle, solution)))
    return Solved(reading._replace(puzzle=puzzle), solution)


def _anchored(solver: Any, alone: Solved, told: Told) -> Solved:
    puzzle = alone.reading.puzzle
    if told.pins or told.pictures != 1 or (ring := ring_of(puzzle)) is None:
        return alone
    solution = alone.solution
    if solver.method.has_adjacency:
        pieces, pins = [*puzzle.rgb, *ring.pieces], ring.pins(len(puzzle.tiles))
        solution = ring.within(solver.solve_pinned(pieces, ring.grid, alone.reading.rotation, pins), puzzle)
    if not continues(puzzle, solution):
        return alone
    return Solved(alone.reading.saying("the rest of the picture stays", place=puzzle.surroundings), solution)
