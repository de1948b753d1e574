import _thread
import signal
import threading

import numpy as np
import pytest

from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet, Solution
from posdiff.nn.batch import collate
from posdiff.puzzle.decoder.rolls import centred, cut_at_the_weakest_seam, lead_over_rolls, place_lead_over_rolls
from posdiff.puzzle.metrics import puzzle_scores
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
        "seam_cost": 0.0, "rows": example.given.grid.rows, "cols": example.given.grid.cols,
        "rotation": example.given.rotation, "patience": 100,
    } | changes  # fmt: skip


@pytest.mark.parametrize("rotation", [False, True])
@pytest.mark.parametrize("grid", ["5x8", "1x6", "1x1"])
def test_finds_the_true_board_from_a_random_one(grid, rotation):
    example = puzzle(grid, 8, rotation=rotation)
    solution = Solution(*_C.refine(**arguments(example))[0], None)
    assert puzzle_scores(solution, example.answer, example.given.grid, rotation)["direct"].value == 1


@pytest.mark.parametrize("form", [{}, {"rotation": True}, {"missing": 0.1}])
def test_annealing_alone_joins_the_true_seams(form):
    example = puzzle("5x5", 8, **form)
    solution = Solution(*_C.refine(**arguments(example, patience=0, moves=300_000))[0], None)
    assert puzzle_scores(solution, example.answer, example.given.grid, example.given.rotation)["neighbour"].value > 0.9


def test_islands_give_the_same_on_any_number_of_threads_and_each_reports():
    rng, reports = np.random.default_rng(0), []
    noise = arguments(puzzle("6x6", 8), mates=rng.integers(144, size=(144, 30)), gains=9 * rng.random((144, 30)))
    one, two = (
        _C.refine(**noise, moves=5000, islands=3, threads=threads, report=lambda: reports.append(1))
        for threads in (1, 2)
    )
    assert np.array_equal(one, two)
    assert len(one) == len(reports) / 2 == 4
    assert len({slots.tobytes() for slots, _ in one[1:]}) == 3


@pytest.mark.parametrize("clue", ["frame", "places"])
def test_a_picture_whose_seams_close_round_the_back_is_rolled_to_where_its_pieces_belong(clue):
    rows, cols = np.divmod(np.arange(20), 5)
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    beside = np.stack([(rows + down) % 4 * 5 + (cols + right) % 5 for down, right in steps], 1)
    mates = (4 * beside + [2, 3, 0, 1]).reshape(-1, 1)
    rolled = arguments(puzzle("4x5", 8), slots=(rows + 1) % 4 * 5 + (cols + 3) % 5, mates=mates, gains=np.ones((80, 1)))
    clues = {
        "frame": 0.1 * np.stack([cols == 4, rows == 3, cols == 0, rows == 0], 1),
        "places": 0.1 * np.hstack([rows[:, None] == np.arange(4), cols[:, None] == np.arange(5)]),
    }
    assert _C.refine(**rolled)[0][0].tolist() == rolled["slots"].tolist()
    assert _C.refine(**rolled | {"patience": 1}, **{clue: clues[clue]})[0][0].tolist() == list(range(20))


@pytest.mark.parametrize(
    "effort", [{"patience": 10**8}, {"moves": 10**13}, {"moves": 10**13, "islands": 2, "threads": 2}]
)
def test_ctrl_c_ends_a_search_that_would_take_days(request, effort):
    endless = arguments(puzzle("6x6", 8), **effort)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        _C.refine(**endless)


@pytest.mark.parametrize("effort", [{}, {"moves": 20_000, "islands": 2, "frame": np.ones(64)}])
def test_pinned_pieces_stay_even_where_they_are_wrong(effort):
    slots, _ = _C.refine(**arguments(puzzle("4x4", 8), pinned=np.arange(16) % 5 == 0, **effort))[0]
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


@pytest.mark.parametrize(
    ("change", "message"),
    [({"frame": np.zeros(15)}, "frame"), ({"places": np.zeros((4, 3))}, "places"), ({"islands": 0}, "island")],
)
def test_bad_priors_and_efforts_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        _C.refine(**arguments(puzzle("2x2", 8), **change))


def test_a_row_of_strips_is_cut_at_its_weakest_raw_seam():
    given, ring = puzzle("1x5", 8).given, np.arange(20)
    mates, logits = ((ring // 4 + 1) % 5 * 4 + 2)[:, None], np.where(ring // 4 == 1, -3.0, 5.0)[:, None]
    assert cut_at_the_weakest_seam(given, np.arange(5), np.zeros(5, int), mates, logits).tolist() == [3, 4, 0, 1, 2]
    rolled, mended = (np.arange(5), np.zeros(5, int)), (np.array([3, 4, 0, 1, 2]), np.zeros(5, int))
    assert [lead_over_rolls(given, *placed, mates, logits) for placed in (rolled, mended)] == [-8, 8]
    assert [cut_at_the_weakest_seam(given, *rolled, mates, logits, trust)[0] for trust in (7, 9)] == [3, 0]


def test_the_lead_of_places_is_over_the_best_roll_either_way():
    given, slots = puzzle("2x3", 8).given, np.arange(6)
    places = np.hstack([np.eye(2)[slots // 3], 0.5 * np.eye(3)[slots % 3]])
    assert place_lead_over_rolls(given, slots, places) == 3
    assert place_lead_over_rolls(given, (slots + 3) % 6, places) == -6


@pytest.mark.parametrize(
    ("ink", "expected"), [(slice(1, 31), [1, 2, 3, 4, 5, 0]), (slice(0, 31), [0, 1, 2, 3, 4, 5]), (slice(0), range(6))]
)
def test_blank_pieces_are_shared_between_two_margins_but_make_no_new_one(ink, expected):
    page = np.full((8, 48, 3), 255, np.uint8)
    page[2:6, ink] = 0
    given = ElementSet(np.stack(np.split(page, 6, 1)), Grid(1, 6))
    assert centred(given, np.arange(6), np.zeros(6, int)).tolist() == list(expected)


def test_a_page_is_cut_between_its_margins_though_they_match_best_of_all():
    strips, ring = puzzle("1x4", 8).given.elements.copy(), np.arange(16)
    strips[1, :, -1] = strips[2, :, 0] = 255
    mates = np.stack([(ring // 4 + ahead) % 4 * 4 + 2 for ahead in (1, 2)], 1)
    logits = np.stack([np.where(ring // 4 == 1, 20.0, 5.0), np.zeros(16)], 1)
    slots = cut_at_the_weakest_seam(ElementSet(strips, Grid(1, 4)), np.arange(4), np.zeros(4, int), mates, logits)
    assert slots.tolist() == [2, 3, 0, 1]
