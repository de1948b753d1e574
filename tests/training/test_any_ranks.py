"""With a global budget, one run goes from three ranks to two to one, and through the ZeRO stages."""

import json
import shutil

import pytest
import torch

import posdiff
from launching import checkpoints, last_state, launch_cases, losses, read_checkpoint
from posdiff.config.model_file import read_models
from posdiff.io.run_folder import RunFolder
from support import succeed

OPTIMISERS = ("muon", "adamw")
IN_PARTS = {"largest_file": 40_000}


@pytest.fixture(scope="module")
def launched(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("any")

    def case(out, *more, **events):
        settings = "train={steps: 6, global_budget: 96, ema: 0.9, log_every: 1, validate_every: 2, lr: 3e-3}"
        return {"arguments": [*corpus.slot_run(), settings, "data.val_limit=5", f"out={out}", *more], **events}

    def both(out, *more, **events):
        return {
            f"{out}-{name}": case(f"{out}-{name}", f"train.optimiser={name}", *more, **events) for name in OPTIMISERS
        }

    three = both("moved", "train.zero=3", "data.workers=2", stop_at=2, **IN_PARTS) | {
        "few": case("few", "train.global_budget=48", "train.zero=2", "train.steps=2"),
        "per rank": case("per-rank", "train.global_budget=null", "train.zero=3", stop_at=3),
        "full": case("full", "train.zero=1", "train.checkpoint_every=2", "data.val=null", disk_full_at=4),
    }
    two = both("moved", "train.zero=1", stop_at=4) | {
        "recomputed": case(
            "recomputed",
            "train.zero=3",
            "train.activation_checkpointing=true",
            f"data.test={corpus.puzzles}",
            **IN_PARTS,
        ),
        "stage 2": case("stage-2", "train.zero=2", "train.activation_checkpointing=true"),
    }
    one = (
        both("moved", "train.zero=0", "data.workers=1")
        | both("alone")
        | {
            "few": case("few-alone", "train.global_budget=48", "train.steps=2"),
            "per rank": case("per-rank", "train.global_budget=null", "train.zero=2", "train.lr=1e-30", "train.steps=4"),
        }
    )
    return folder, {ranks: launch_cases(folder, cases, ranks) for ranks, cases in ((3, three), (2, two), (1, one))}


def scores(run):
    return [row["val_score"] for row in RunFolder(run).rows() if "val" in row]


@pytest.mark.parametrize(
    ("run", "alone"),
    [("moved-muon", "alone-muon"), ("moved-adamw", "alone-adamw"), ("few", "few-alone"), ("recomputed", "alone-muon"),
     ("stage-2", "alone-muon")],
)  # fmt: skip
def test_losses_validation_and_state_are_those_of_one_rank(launched, run, alone):
    run, alone = launched[0] / run, launched[0] / alone
    assert len(losses(alone)) in (2, 6)
    assert losses(run) == pytest.approx(losses(alone), rel=1e-4)
    assert scores(run) == pytest.approx(scores(alone), abs=0.02)
    found, expected = (read_checkpoint(checkpoints(one)[0]) for one in (run, alone))
    assert (found.progress.streams, found.progress.samples) == (expected.progress.streams, expected.progress.samples)
    assert found.state.keys() == expected.state.keys()
    for name in ("weights/network.blocks.1.up.weight", "averages/network.blocks.0.out.weight"):
        torch.testing.assert_close(found.state[name], expected.state[name], atol=3e-4, rtol=0)


def test_ranks_that_are_short_are_told_of_and_the_data_never_starts_anew(launched):
    assert "4 micro-batch(es) a step, so 2 of the 3 ranks run an empty one" in launched[1][3].log
    assert "new epoch" not in launched[1][2].log


def test_without_a_global_budget_other_ranks_keep_weights_and_step_and_say_what_changes(launched):
    assert "streams: 3 -> 1" in launched[1][1].log
    after, before = (read_checkpoint(path) for path in checkpoints(launched[0] / "per-rank"))
    assert (before.progress.step, after.progress.step) == (3, 4)
    torch.testing.assert_close(after.state["weights/network.key.weight"], before.state["weights/network.key.weight"])


def test_each_rank_writes_only_its_share_and_nothing_is_a_pickle(launched):
    folder = checkpoints(launched[0] / "few")[0]
    sizes = [sum(file.stat().st_size for file in folder.glob(f"shard-0000{rank}-*")) for rank in (1, 2, 3)]
    assert max(sizes) < 0.4 * sum(sizes)
    assert {file.suffix for file in folder.iterdir()} == {".safetensors"}


def test_a_disk_that_fills_on_one_rank_during_a_save_leaves_the_last_checkpoint(launched):
    assert "No space left on device" in launched[1][3].results["full"]
    assert sorted(path.name for path in (launched[0] / "full/resume").glob("*step*")) == [
        "step-000000000",
        "step-000000002",
    ]
    assert all(tensor.isfinite().all() for tensor in last_state(launched[0] / "full").values())


def test_a_model_in_parts_opens_from_its_folder_and_the_hub_and_a_damaged_part_is_named(launched, hub, tmp_path):
    run = RunFolder(shutil.copytree(launched[0] / "recomputed", tmp_path / "run"))
    parts = sorted(run.path.glob("model-0*.safetensors"))
    assert len(parts) == len({part.name[:11] for part in parts}) > 2
    weights, alone = (
        dict(read_models(one)[0][0].weights) for one in (run.model, launched[0] / "alone-muon/model.safetensors")
    )
    assert weights.keys() == alone.keys()
    assert not list((launched[0] / "moved-muon").rglob("model-0*.safetensors"))
    hub.upload("me/large", shutil.copytree(run.path, tmp_path / "hub-folder", ignore=shutil.ignore_patterns("[!m]*")))
    torch.testing.assert_close(dict(posdiff.load("hf-hub:me/large", device="cpu").method.state_dict()), weights)
    parts[1].write_bytes(parts[1].read_bytes()[:-4] + b"junk")
    with pytest.raises(posdiff.InputError, match=f"{parts[1].name} is damaged"):
        posdiff.load(run.path)


def test_the_log_has_the_figures_of_all_ranks_and_compare_the_cost(launched, corpus):
    first, *_, last = (row for row in RunFolder(launched[0] / "stage-2").rows() if "loss" in row)
    alone = RunFolder(launched[0] / "alone-muon").rows()[0]
    assert first["loss"] == pytest.approx(first["loss/slots"] + first["loss/pairs"])
    assert (first["gradient_norm"], first["flops"]) == pytest.approx((alone["gradient_norm"], alone["flops"]), rel=1e-4)
    assert first["eta_seconds"] == pytest.approx(5 * first["step_seconds"])
    assert last["eta_seconds"] == 0 < last["mfu"]
    assert last["peak_memory"] > 2**27
    assert last["slowest_rank"] in (0, 1)
    notes = read_models(launched[0] / "stage-2/model.safetensors")[1]
    table = succeed("compare", launched[0] / "stage-2", "--shards", corpus.puzzles, "--limit", 2).out
    plan = json.loads(succeed("plan", launched[0] / "stage-2/config.yaml", "--json").out)
    assert f"| {plan['parameters']:,} | {notes['flops']:.1e} |" in table
    assert plan["flops_per_step"] == pytest.approx(last["flops"] / 6, rel=0.25)
