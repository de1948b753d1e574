"""All that a model says of one puzzle's seams, on the host. A side lists K likely mates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from posdiff.core.sets import ElementSet, Floats, Ints

_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class SeamEvidence(NamedTuple):
    given: ElementSet
    turns: Ints  # [pieces]
    places: Floats | None  # [pieces, rows + cols]: the log chance of each row, and of each column
    mates: Ints  # [sides, K]
    logits: Floats  # [sides, K], before Sinkhorn
    loop_logits: Floats  # the same, with the support of loops
    log_mate: Floats  # [sides, K]: log chances to judge boards by
    log_last: Floats  # the same, after Sinkhorn's last stage alone
    log_open: Floats  # [sides, 1]: that a side has no mate
    log_facing: Floats  # [sides, 4]: which way it looks as if it faces

    def mean_chance(self, slots: Ints, turns: Ints) -> Floats:
        joins = Joins.of(self.given, slots, turns)
        by_piece = joins.chances(self.mates, self.log_last).reshape(-1, 4).sum(1)
        return (by_piece / joins.touches.reshape(-1, 4).sum(1).clip(min=1)).clip(max=1)


class Joins(NamedTuple):
    """By side, on a finished board."""

    mates: Ints
    touches: NDArray[np.bool_]

    @classmethod
    def of(cls, given: ElementSet, slots: Ints, turns: Ints) -> "Joins":
        directions = (np.arange(4) - turns[:, None]) % 4
        cells = 1 + np.stack(np.divmod(slots, given.grid.cols), 1)[:, None]  # within a rim of empty cells
        facing = np.full((given.grid.rows + 2, given.grid.cols + 2, 4), -1)
        facing[cells[..., 0], cells[..., 1], directions] = np.arange(directions.size).reshape(-1, 4)
        beyond = cells + _STEPS[directions]
        mates = facing[beyond[..., 0], beyond[..., 1], directions ^ 2].ravel()
        return cls(mates.clip(min=0), mates >= 0)

    def chances(self, listed: Ints, log_mate: Floats) -> Floats:
        return (np.exp(log_mate) * (listed == self.mates[:, None])).sum(1) * self.touches
