"""The benchmarks' own rules. No test here judges a speed."""

import time
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

from bench.busy import covered
from bench.commands import cost_of
from bench.gpu_check import Check, attempt, losses_follow, targets
from bench.many_ranks import data_plan
from bench.picture_books import pepper_and_carrot
from bench.scaling import Law, Point, trained
from bench.slots import slot_rows
from bench.text_mix import is_plain, mixed, tokenised
from benchmarks.timing import Timer
from posdiff.config.loading import load_run_config


def race(ours, **peers):
    timer = Timer(torch.device("cpu"), torch.float32, seconds=0, small=True)
    return list(timer.race("race", ours, peers, reference=lambda: torch.ones(2), memory=False))


def test_a_peer_that_is_inexact_or_cannot_run_does_not_end_a_race():
    rows = race(lambda: torch.ones(2), inexact=lambda: torch.ones(2) * 1.25, broken=lambda: 1 / 0, sound=lambda: [1, 1])
    assert rows[0] == {"name": "race", "peer": "broken", "left_out": "division by zero"}
    assert [(row["peer"], row["peer_difference"], row["peer_agrees"]) for row in rows[1:]] == [
        ("inexact", 0.25, False),
        ("sound", 0, True),
    ]


def test_a_race_that_we_get_wrong_fails_even_if_the_peer_errs_alike():
    (row,) = race(lambda: torch.zeros(2), alike=lambda: torch.zeros(2))
    assert "differs from the reference" in row["failed"]


def test_a_stage_that_fails_or_overruns_becomes_a_row(tmp_path):
    check = Check(tmp_path, small=False, shards="", began=time.monotonic())
    assert attempt("a", partial(check.run, ["-c", "raise SystemExit('no')"], 600))["failed"] == "exit status 1: no"
    check.began = time.monotonic()
    assert "time" in attempt("b", partial(check.run, ["-c", "import time; time.sleep(600)"], 0.5))["failed"]
    assert attempt("c", partial(check.run, ["-c", ""], 0))["failed"] == "there was no time left for it"


def test_targets_take_the_worst_row_and_losses_that_part_fail():
    rows = [
        {"name": "denoiser_step", "peer": "pyg", "speedup": 12},
        {"name": "attention_mixed_forward", "peer": "padded_sdpa", "speedup": 2},
        {"name": "attention_mixed_backward_bf16", "peer": "flex", "speedup": 0.9},
        {"name": "best_step", "mfu": 0.4},
        {"name": "train_best", "losses": [2.0, 1.0]},
        {"name": "train_best_twins", "losses": [2.0, 1.25]},
    ]
    assert [(row["least"], row["met"]) for row in targets(rows)] == [
        (0.4, True),
        (12, True),
        (0.9, False),
        (None, None),
    ]
    assert "failed" in losses_follow(rows)
    assert covered([(5, 9), (0, 2), (1, 3), (6, 7)]) == 7


def test_the_padded_peer_is_the_same_model():
    rows = list(slot_rows(Timer(torch.device("cpu"), torch.float32, seconds=0, small=True)))
    assert [(row["name"], row["peer_difference"] < 1e-4) for row in rows] == [("slot_step", True), ("slot_solve", True)]


def test_a_rank_of_many_has_its_share_of_every_epoch():
    config = load_run_config(["puzzle/best", f"train.global_budget={1024 * 4096}"])
    assert data_plan(config, 1000, shards=40) == {
        "times that a sample comes": (1, 1), "samples of a rank": (19, 40), "most shards that a rank opens": 2,
    }  # fmt: skip


def test_the_text_mix_keeps_each_texts_order_and_uses_a_source_up_before_repeating_it():
    sizes = {"wikipedia": 100, "fiction": 20, "plain fiction": 12, "arxiv": 50, "recipes": 1}
    sources = {
        name: [[f"“{name.split()[0]} {text} {place}”" for place in range(15)] for text in range(size)]
        for name, size in sizes.items()
    }
    texts = [[one.strip("“”").split() for one in text] for text in mixed(sources, 100, np.random.default_rng(0))]
    assert all(np.diff([int(place) for *_, place in text]).tolist() == [1] * 11 for text in texts)
    uses = Counter((text[0][0], text[0][1]) for text in texts)
    assert Counter((name, times) for (name, _), times in uses.items()) == {
        ("wikipedia", 1): 41, ("fiction", 2): 5, ("fiction", 1): 15, ("plain", 1): 12, ("arxiv", 1): 19,
        ("recipes", 3): 1,
    }  # fmt: skip
    assert [is_plain([words * "word "] * size) for words, size in ((14, 4), (15, 4), (5, 3))] == [True, False, False]
    assert tokenised("It cost 1,002.5 (Mr. Li's), then Rose.") == "it cost 1,002.5 ( mr. li's ) , then rose ."


def test_a_comics_pages_have_their_speech_and_no_title_credits_or_sound_effects(tmp_path):
    (episode := tmp_path / "peppercarrot_ep01_translation" / "en").mkdir(parents=True)
    pages = [
        "<text>The Potion of Flight</text>",
        "<flowRoot><flowPara>Not strong</flowPara><flowPara>enough yet.</flowPara></flowRoot><text>SHH SHH</text>",
        "<text><tspan>Are you happy now?</tspan></text><text>To be continued...</text>",
        "<text>Thanks to all the patrons</text>",
    ]
    for number, balloons in enumerate(pages):
        (episode / f"E01P{number:02}.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg">{balloons}</svg>')
    ((name, read),) = pepper_and_carrot(tmp_path)
    assert [(picture.relative_to(tmp_path / name).as_posix(), speech) for picture, speech in read] == [
        ("gfx_E01P01.png", "Not strong enough yet."),
        ("gfx_E01P02.png", "Are you happy now?"),
    ]


def test_a_commands_peak_is_not_that_of_the_benchmark():
    held = np.ones(2**29, np.uint8)
    assert 0 < cost_of("--help").peak_mib < held.nbytes / 2**20


def test_the_scaling_fit_finds_the_best_split_of_a_budget():
    def loss(parameters, pieces):
        return 0.7 + 50 / parameters**0.3 + 90 / pieces**0.3

    law = Law.fitted_to([Point(n, d, 0, loss(n, d)) for n in (1e5, 4e5, 16e5) for d in (1e4, 4e4, 16e4)])
    assert law == pytest.approx((0.7, 50, 90, 0.3))
    sizes = np.geomspace(1e5, 1e10, 10_000)
    best = sizes[loss(sizes, 1e15 / sizes).argmin()]
    assert law.pieces_per_parameter == pytest.approx(1e15 / best**2, rel=0.01)


def test_a_scaling_run_counts_its_work_and_is_the_same_when_it_is_found_again(corpus, tmp_path):
    small = ["task.grids=2x3", "encoder.border={blocks: 1, code: 3}", "method.layers=1", "train.steps=1"]
    data = f"data={{train: '{corpus.puzzles}', val: '{corpus.puzzles}', budget: 12, val_limit: 2}}"
    run = partial(trained, [*small, data, f"out={tmp_path}"], 32)
    short, long = run(0.5, 1, 1), run(1, 2, 1)
    assert (short.pieces, long.pieces, long.flops / short.flops) == (6, 24, pytest.approx(4, rel=0.05))
    assert run(0.5, 1, 1) == short
