"""Likely seams join pieces into rigid blocks, with no frame given.

A placement is judged by its evidence: the sum over the seams that it makes of log(chance / neutral chance).
"""

import numpy as np

from posdiff.core.grid import Grid
from posdiff.core.sets import Floats, Ints

STEPS = (1j, 1, -1j, -1)  # right, down, left and up
NEUTRAL, _HOPELESS = -3.0, -8.0  # log chances
_WORTH_TRYING = -2.0
_PROOF_PER_CELL = 1.5  # of the narrower block's width: one lucky seam must not join two pictures
_LEAST_FILL = 0.4  # of a frame's outer row or column

Block = dict[complex, int]  # by cell, as row + column * 1j: the piece


class Evidence:
    def __init__(self, turns: Ints, mates: Ints, log_mate: Floats, logits: Floats) -> None:
        sides, directions = np.arange(len(mates))[:, None], (np.arange(4) - turns[:, None]).ravel() % 4
        listing, place = np.nonzero((directions[mates] == directions[sides] ^ 2) & (log_mate > _HOPELESS))
        # Many chances round to one, and the logits tell those apart.
        order = np.argsort(-(log_mate + 0.01 * logits)[listing, place], kind="stable")
        listing, place = listing[order], place[order]
        self.seams: dict[tuple[int, complex, int], float] = {}  # likeliest first
        for side, mate, log_chance in zip(
            listing.tolist(), mates[listing, place].tolist(), log_mate[listing, place].tolist(), strict=True
        ):
            step = STEPS[directions[side]]
            self.seams.setdefault((side // 4, step, mate // 4), log_chance)
            self.seams.setdefault((mate // 4, -step, side // 4), log_chance)

    def of(self, piece: int, cell: complex, block: Block) -> float:
        beside = ((step, block[cell + step]) for step in STEPS if cell + step in block)
        return sum(self.seams.get((piece, step, other), _HOPELESS) - NEUTRAL for step, other in beside)


def rigid_blocks(count: int, evidence: Evidence) -> list[Block]:
    """Largest first. Where two overlap, the smaller one's pieces are set loose again."""
    block_of, cell_of = [{0j: piece} for piece in range(count)], [0j] * count
    likely = [seam for seam, log_chance in evidence.seams.items() if log_chance > _WORTH_TRYING]
    refused: set[tuple[int, int, int, int, complex]] = set()
    joined = True
    while joined:
        joined = False
        for piece, step, mate in likely:
            large, small, shift = block_of[piece], block_of[mate], cell_of[piece] + step - cell_of[mate]
            attempt = next(iter(large.values())), len(large), next(iter(small.values())), len(small), shift
            if large is small or len(large) < len(small) or attempt in refused:
                continue
            moved = {cell + shift: member for cell, member in small.items()}
            clashes = [moved.pop(cell) for cell in moved.keys() & large.keys()]
            proof = sum(evidence.of(member, cell, large) for cell, member in moved.items()) + NEUTRAL * len(clashes)
            if len(moved) <= len(clashes) or proof <= _PROOF_PER_CELL * (min(extent(small)) - 1):
                refused.add(attempt)
                continue
            large |= moved
            for cell, member in moved.items():
                block_of[member], cell_of[member] = large, cell
            for member in clashes:
                block_of[member], cell_of[member] = {0j: member}, 0j
            joined = joined or not clashes
    return sorted({id(block): block for block in block_of}.values(), key=len, reverse=True)


def coordinates(block: Block) -> Ints:
    return np.array([(cell.real, cell.imag) for cell in block], np.int64)


def extent(block: Block) -> Grid:
    return Grid(*(np.ptp(coordinates(block), axis=0) + 1).tolist())


def trimmed(block: Block) -> Block:
    """Without what sticks out of its frame."""
    while True:
        cells, frame = coordinates(block), extent(block)
        edges = [
            (cells[:, axis] == end(cells[:, axis]), frame[1 - axis]) for axis in (0, 1) for end in (np.min, np.max)
        ]
        on_edge, room = min(edges, key=lambda edge: edge[0].sum() / edge[1])
        if on_edge.sum() >= _LEAST_FILL * room:
            return block
        block = {cell: piece for (cell, piece), out in zip(block.items(), on_edge, strict=True) if not out}
