import itertools

import numpy as np
import pytest

from posdiff.sequence.decoders import best_orders
from posdiff_kernels import _C


def total(before, slots):
    return ((before - before.T) * (slots[:, None] < slots)).sum()


@pytest.mark.parametrize("size", [1, 2, 3, 6, 7])
def test_small_sets_are_exact(size):
    before = np.random.default_rng(size).normal(size=(size, size))
    totals = sorted((total(before, np.array(slots)) for slots in itertools.permutations(range(size))), reverse=True)
    assert [total(before, one.slots) for one in best_orders(before, 3)] == pytest.approx(totals[:3])


@pytest.mark.parametrize("size", [_C.EXACT_ORDER_LIMIT, _C.EXACT_ORDER_LIMIT + 1, 200])
def test_noisy_scores_give_orders_at_least_as_good_as_the_planted_one(size):
    rng = np.random.default_rng(0)
    planted = rng.permutation(size)
    before = (planted[:, None] < planted) + rng.normal(size=(size, size))
    found = best_orders(before, 3)
    assert found[0].score >= total(before, planted)
    assert [one.score for one in found] == pytest.approx(
        sorted((total(before, one.slots) for one in found), reverse=True)
    )
    assert len({tuple(one.slots) for one in found}) == 3


@pytest.mark.parametrize("before", [np.full((2, 2), np.nan), np.zeros((2, 3)), np.zeros((0, 0))])
def test_bad_scores_raise(before):
    with pytest.raises(ValueError, match="scores"):
        _C.best_orders(before, 1)
