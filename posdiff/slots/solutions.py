"""From the reverse process to each set's solution, on the host."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from posdiff.core.assignment import hungarian, led_by, with_pins
from posdiff.core.backend import Backend
from posdiff.core.decoder import Adjacency, Decoder, Prediction
from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Floats, Ints, Solution
from posdiff.nn.ops.slot_head import FORBIDDEN, Matching, slot_head
from posdiff.slots.board import Board
from posdiff.slots.sampler import FREE

_LEAST_PLACE_CHANCE = 1e-3


def _by_set(belief: Tensor, board: Board) -> list[Floats]:
    """For each set, [elements and holes, slots]."""
    return [
        matrix[:slots, :slots] for matrix, slots in zip(belief.mT.numpy(force=True), board.slot_counts, strict=False)
    ]


def drafts(state: Tensor, board: Board) -> list[Ints]:
    """Each element's slot, so that as many as can be are expected to be right. Training survives a step of NaN."""
    return [hungarian(matrix) for matrix in _by_set(state.nan_to_num(), board)]


def solutions(
    log_belief: Tensor, held: Sequence[Tensor], turns: Tensor, adjacency: Sequence[Adjacency] | None, board: Board,
    decoder: Decoder, orders: int,
) -> list[Solution]:  # fmt: skip
    """
    Args:
        log_belief: [B, S, E]: the last step's.
        held: for each step, [B, S]: what it had fixed.
        turns: [total]
    """
    steps, found = torch.stack(list(held), 1).numpy(force=True), []
    set_turns = np.split(turns.numpy(force=True), board.batch.packing.offsets[1:-1])
    for index, (given, scores) in enumerate(zip(board.batch.sets, _by_set(log_belief, board), strict=True)):
        if not np.isfinite(scores).all():
            raise InputError("the model's beliefs are not numbers; its training may have diverged")
        prediction = Prediction(given, scores=scores, adjacency=adjacency[index] if adjacency else None)
        slots, looks = with_pins(decoder.assign(prediction), given), board.looks[index]
        alike = looks[: len(scores), None] == looks[: len(given)]
        confidence = (np.exp(scores[:, slots]) * alike).sum(0).clip(max=1)
        ranked = led_by(slots, scores, orders) if given.grid == (1, len(given)) else []
        within_pins, path = tuple(one for one in ranked if one.score > FORBIDDEN / 2), _path(given, steps[index])
        solution = Solution(slots, set_turns[index], confidence, within_pins, path, scores=scores if ranked else None)
        found.append(decoder.improve(solution, prediction))
    return found


def _path(given: ElementSet, held: Ints) -> Floats:
    """[steps + 1, elements, 2]: each element's cell, or NaN while it has none. At the start only pins have one."""
    path = np.full((len(held) + 1, len(given), 2), np.nan)
    for element, (slot, _) in given.pins.items():
        path[0, element] = divmod(slot, given.grid.cols)
    steps, slots = np.nonzero((held != FREE) & (held < len(given)))
    path[steps + 1, held[steps, slots]] = np.stack(np.divmod(slots, given.grid.cols), 1)
    return path


def places(query: Tensor, key: Tensor, board: Board, backend: Backend) -> list[Floats]:
    """For each set, [elements, rows + cols]: the log chance of each row and of each column, by `query . key` alone."""
    longest, (spans, labels) = max(max(one.grid) for one in board.batch.sets), board.indices.matching
    lines = (board.cells[..., None] == torch.arange(longest, device=board.device)).flatten(2).float()
    chances = slot_head(key, query, None, Matching(spans, labels.flip(0)), backend, values=lines).mixed
    by_set = zip((chances + _LEAST_PLACE_CHANCE).log().numpy(force=True), board.batch.sets, strict=False)
    return [table[: len(one), np.r_[: one.grid.rows, longest : longest + one.grid.cols]] for table, one in by_set]
