import numpy as np
import pytest

from posdiff.core.sets import Solution
from posdiff.nn.batch import collate
from posdiff.puzzle.metrics import puzzle_scores
from posdiff.puzzle.seams.board import cut_at_the_weakest_seam
from posdiff.puzzle.seams.sides import placed_mates
from posdiff_kernels import _C
from support import puzzle


def arguments(example, **changes):
    """True seams with one weaker decoy each, and a start that is simply the order given."""
    batch, truth = collate([example])
    mates, touches = (part.numpy() for part in placed_mates(*truth, batch))
    count, decoys = len(example.given), np.random.default_rng(0).integers(len(mates), size=len(mates))
    return {
        "slots": np.arange(count), "turns": np.zeros(count, int), "pinned": np.zeros(count, bool),
        "mates": np.stack([mates, decoys], 1), "gains": np.stack([10.0 * touches, np.full(len(mates), 3)], 1),
        "toll": 0.0, "rows": example.given.grid.rows, "cols": example.given.grid.cols,
        "rotation": example.given.rotation, "patience": 100,
    } | changes  # fmt: skip


@pytest.mark.parametrize("rotation", [False, True])
@pytest.mark.parametrize("grid", ["5x8", "1x6", "1x1"])
def test_finds_the_true_board_from_a_random_one(grid, rotation):
    example = puzzle(grid, 8, rotation=rotation)
    solution = Solution(*_C.refine(**arguments(example)), None)
    assert puzzle_scores(solution, example.answer, example.given.grid, rotation)["direct"].value == 1


def test_pinned_pieces_stay_even_where_they_are_wrong():
    slots, _ = _C.refine(**arguments(puzzle("4x4", 8), pinned=np.arange(16) % 5 == 0))
    assert slots[::5].tolist() == [0, 5, 10, 15]
    assert sorted(slots) == list(range(16))


@pytest.mark.parametrize(
    "change",
    [{"slots": [0, 0, 1, 2]}, {"slots": [0, 1, 2, 4]}, {"turns": [0, 0, 0, 1]}, {"mates": np.full((16, 2), 16)},
     {"gains": np.full((16, 2), np.nan)}, {"gains": np.zeros((15, 2))}, {"rows": 1}],
)  # fmt: skip
def test_bad_arguments_raise(change):
    with pytest.raises(ValueError, match=r"slot|turns|mate|gains|cells"):
        _C.refine(**arguments(puzzle("2x2", 8), **change))


def test_a_row_of_strips_is_cut_at_its_weakest_raw_seam():
    given, ring = puzzle("1x5", 8).given, np.arange(20)
    mates, logits = ((ring // 4 + 1) % 5 * 4 + 2)[:, None], np.where(ring // 4 == 1, -3.0, 5.0)[:, None]
    assert cut_at_the_weakest_seam(given, np.arange(5), np.zeros(5, int), mates, logits).tolist() == [3, 4, 0, 1, 2]
