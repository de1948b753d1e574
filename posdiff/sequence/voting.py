"""Each member's three best orders vote for slots, and Hungarian assignment takes the most votes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posdiff.core.assignment import best_assignments, vote_shares
from posdiff.core.method import Frozen, Method
from posdiff.core.sets import Batch, Solution

ORDERS_PER_MEMBER = 3
_TIE_BREAK = 1e-4


class Voting(Method):
    def __init__(self, members: Sequence[Method]) -> None:
        self.members = members

    @property
    def device(self) -> Any:
        return self.members[0].device

    def frozen(self) -> list[Frozen]:
        return list({part.key: part for member in self.members for part in member.frozen()}.values())

    def solve(self, batch: Batch, orders: int = 0) -> list[Solution]:
        ballots = zip(
            *(member.solve(member.pack(batch.sets), ORDERS_PER_MEMBER) for member in self.members), strict=True
        )
        return [_count(ballot, orders) for ballot in ballots]


def _count(ballot: Sequence[Solution], orders: int) -> Solution:
    size = len(ballot[0].slots)
    shares = vote_shares([order.slots for solution in ballot for order in solution.alternatives], size)
    # Ties are common with so few votes, and must not fall by the order of the input.
    first_choices = np.mean([solution.slots for solution in ballot], 0)
    scores = shares - _TIE_BREAK * ((first_choices[:, None] - np.arange(size)) / size) ** 2
    ranked = best_assignments(scores, max(orders, 1))
    return Solution.upright(ranked[0].slots, shares[np.arange(size), ranked[0].slots].clip(max=1), ranked[:orders])
