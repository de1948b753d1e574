import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from posdiff.config.loading import load_run_config
from posdiff.core.grid import Grid
from posdiff.core.method import Method
from posdiff.core.sets import Solution
from posdiff.core.task import Score
from posdiff.evaluation.evaluator import solve_source, summarise
from posdiff.evaluation.intervals import estimate
from posdiff.io.sources import open_source
from posdiff.puzzle.metrics import puzzle_scores
from posdiff.puzzle.task import PuzzleTask
from posdiff.sequence.metrics import order_scores
from posdiff.sequence.sentences import SentencesTask
from posdiff.solver import Solver


@pytest.mark.parametrize("size", [2, 5, 30])
def test_rank_metrics_match_scipy(size):
    rng = np.random.default_rng(size)
    predicted, true = rng.permutation(size), rng.permutation(size)
    scores = order_scores(predicted, true)
    assert scores["tau"].value == pytest.approx(stats.kendalltau(predicted, true).statistic)
    assert scores["spearman"].value == pytest.approx(stats.spearmanr(predicted, true).statistic)


def test_a_random_order_of_five_scores_as_sort_story_says():
    scores = [order_scores(np.array(order), np.arange(5)) for order in itertools.permutations(range(5))]
    means = [np.mean([one[name].value for one in scores]) for name in ("distance", "pairwise", "spearman", "pmr")]
    assert means == pytest.approx([1.6, 0.5, 0, 1 / 120])


def test_accuracy_per_text_and_per_sentence_differ():
    scores = [order_scores(np.array([1, 0]), np.arange(2)), order_scores(np.arange(8), np.arange(8))]
    assert [estimate([one[name] for one in scores], ["a", "b"]).mean for name in ("acc", "acc_sentence")] == [0.5, 0.8]


def test_intervals_match_scipy_and_widen_for_groups():
    values = np.random.default_rng(0).normal(size=200)
    found, wanted = (
        estimate(list(map(Score, values)), list(map(str, range(200)))),
        stats.bootstrap([values], np.mean, rng=0),
    )
    assert found[1:] == pytest.approx(wanted.confidence_interval, abs=0.02)
    repeated = estimate(list(map(Score, values.repeat(4))), [str(index // 4) for index in range(800)])
    assert repeated == pytest.approx(found)


def test_the_kind_of_interval_follows_the_metric_and_not_its_values():
    scores, groups = order_scores(np.arange(5), np.arange(5)), list(map(str, range(20)))
    assert estimate([scores["pmr"]] * 20, groups) == pytest.approx((1, 0.839, 1), abs=1e-3)
    assert estimate([scores["acc"]] * 20, groups) == (1, 1, 1)


def test_a_shifted_puzzle_keeps_its_neighbours_and_a_turned_one_is_right():
    grid, answer = Grid(3, 3), Solution.upright(np.arange(9))
    shifted = puzzle_scores(Solution.upright((np.arange(9) + 3) % 9), answer, grid, False)
    assert [score.value for score in shifted.values()] == [0, 9 / 12, 0]
    turned = Solution(np.array([6, 3, 0, 7, 4, 1, 8, 5, 2]), np.ones(9, int), None)
    assert [score.value for score in puzzle_scores(turned, answer, grid, True).values()] == [1, 1, 1]
    assert puzzle_scores(Solution(answer.slots, np.arange(9) // 8, None), answer, grid, True)["direct"].value == 8 / 9


def test_a_network_that_outputs_a_constant_scores_at_chance(corpus):
    model = load_run_config(["puzzle/transformer"]).build().eval()
    torch.nn.init.zeros_(model.denoiser.head_out.weight)
    solver = Solver(PuzzleTask(grids="6x6"), model)
    summary = summarise(solved.outcome for solved in solve_source(solver, open_source(str(corpus.puzzles), "puzzle")))
    assert summary["6x6"]["metrics"]["direct"]["mean"] == pytest.approx(1 / 36, abs=0.025)


def test_leaving_texts_as_they_come_scores_at_chance_on_any_number_of_ranks(corpus):
    class Unmoved(Method):
        def solve(self, batch, orders=0):
            return [Solution.upright(np.arange(len(one))) for one in batch.sets]

    solver, source = Solver(SentencesTask(), Unmoved()), open_source(str(corpus.sentences), None)
    results = [
        summarise(
            one.outcome._replace(seconds=0)
            for rank in range(ranks)
            for one in solve_source(solver, source, None, rank, ranks)
        )
        for ranks in (1, 2, 3)
    ]
    assert results[0] == results[1] == results[2]
    assert results[0]["all"]["sets"] == 30
    assert abs(results[0]["all"]["metrics"]["tau"]["mean"]) < 0.25
