"""Schedules, lengths, DeepSpeed's JSON, compiling and profiling; and `posdiff plan`."""

import json

import pytest
import torch

import posdiff
from launching import losses
from posdiff.config.loading import load_run_config, stored_run
from posdiff.io.run_folder import RunFolder
from posdiff.nn.batch import collate
from posdiff.nn.flops import TrainingFlops
from posdiff.nn.layer import layers_of
from posdiff.training.deepspeed_config import deepspeed_config
from posdiff.training.optimiser import lr_factor
from support import TINY_SLOTS, cli, puzzle, succeed


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("decay: linear", [0.5, 1, 1, 0.5, 0.125]),
        ("decay: cosine", [0.5, 1, 1, 0.5, 0.03806]),
        ("decay: wsd, decay_share: 0.2", [0.5, 1, 1, 1, 0.5]),
        ("decay: linear, final_lr_share: 0.5", [0.5, 1, 1, 0.75, 0.5625]),
        ("decay: none", [0.5, 1, 1, 1, 1]),
    ],
)
def test_schedules(settings, expected):
    train = load_run_config([f"train={{steps: 10, warmup_steps: 2, {settings}}}"]).train
    assert [lr_factor(step, train) for step in (0, 1, 2, 6, 9)] == pytest.approx(expected, abs=1e-5)


def test_a_length_or_a_warm_up_replaces_the_other_kind_that_it_inherits():
    assert load_run_config(["train.epochs=2"]).train.steps == 0
    train = load_run_config(["train.epochs=2", "train.warmup_steps=9", "train.steps=1", "train.warmup=0.5"]).train
    assert (train.steps, train.epochs, train.warmup_steps) == (1, None, None)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train={steps: 5, epochs: 1}", "one of train.steps and train.epochs"),
        ("train={global_budget: 600, accumulate: 2}", "not train.accumulate"),
        ("train.betas=[0.9,1]", "train.betas"),
        ("data.weights=[1,2]", "data.weights has 2 numbers, and data.train 1"),
        ("train.compile=true", "train.compile works on the layers"),
        ("train.deepspeed=gone.json", "cannot read gone.json"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_written(corpus, tmp_path, setting, message):
    config, *settings = corpus.puzzle_run()
    with pytest.raises(posdiff.InputError, match=message):
        posdiff.train(config, [*settings, setting, f"out={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_a_users_json_is_merged_and_each_conflict_named(tmp_path):
    def merged(tree):
        (tmp_path / "ds.json").write_text(json.dumps(tree))
        train = load_run_config(["train.zero=2", f"train.deepspeed={tmp_path}/ds.json"]).train
        return deepspeed_config(train, torch.device("cpu"), 1)

    usual = {"train_batch_size": "auto", "gradient_clipping": 1, "fp16": {"enabled": False, "loss_scale": 0}}
    zero = merged(usual | {"zero_optimization": {"stage": 2, "reduce_bucket_size": 99}})["zero_optimization"]
    assert (zero["reduce_bucket_size"], zero["allgather_bucket_size"]) == (99, 2**24)
    with pytest.raises(
        posdiff.InputError, match=r"stage is set by train\.zero; optimizer\.type is set by train\.optimiser"
    ):
        merged({"zero_optimization": {"stage": 3}, "optimizer": {"type": "Adam"}})


def test_epochs_become_steps_a_json_reaches_deepspeed_and_the_profiler_writes_a_trace(corpus, tmp_path):
    config, *settings = corpus.slot_run()
    (tmp_path / "ds.json").write_text('{"zero_optimization": {"reduce_bucket_size": "large"}}')
    settings += ["train={epochs: 2, profile: true, log_every: 1}", "data.val=null", f"out={tmp_path / 'run'}"]
    with pytest.raises(posdiff.InputError, match=r"DeepSpeed refuses .*reduce_bucket_size"):
        posdiff.train(config, [*settings, f"train.deepspeed={tmp_path}/ds.json"])
    run = RunFolder(posdiff.train(config, settings))
    assert run.rows()[-1]["epoch"] == pytest.approx(2, abs=0.2)
    assert stored_run(run).train.steps == len(losses(run.path)) == 11
    names = [event.get("name", "") for event in json.loads(run.trace.read_text())["traceEvents"]]
    assert sum(name.startswith("ProfilerStep") for name in names) == 3


def test_layers_compile_once_over_batches_of_changing_shapes(monkeypatch):
    graphs, compile_ = [], torch.compile
    counting = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=counting, **options))
    model, plain = (load_run_config(TINY_SLOTS).build() for _ in range(2))
    plain.load_state_dict(model.state_dict())
    for layer in layers_of(model).values():
        layer.use_compiler()
    counts = []
    for grids in (["3x3"], ["3x4", "2x2"], ["5x5", "3x3", "3x3"], ["2x7"]):
        inputs, both = collate([puzzle(grid, 8) for grid in grids]), []
        for one in (model, plain):
            torch.manual_seed(0)
            both.append(one(*inputs))
        torch.testing.assert_close(*both)
        counts.append(len(graphs))
    assert counts == [2] * 4  # before the attention, and after it


def test_flops_count_the_backward_pass_only_of_what_trains():
    x, weight = torch.ones(3, 5), torch.ones(5, 7)
    with TrainingFlops() as flops:
        x @ weight
        with torch.no_grad():
            x @ weight
    assert flops.total == (3 + 1) * 2 * 3 * 5 * 7


def test_a_plan_of_the_largest_size_builds_nothing_and_its_memory_falls_with_the_ranks(corpus):
    def plan(ranks, *more):
        data = [f"data.{split}={corpus.puzzles}" for split in ("train", "val")]
        small = ["data={budget: 512, sets: 100}", "task={grids: 8x8, augment: {cuts: [], pieces: 8}}"]
        command = ["plan", "puzzle/best", "method.size=giant", "train.zero=3", *data, *small, *more, "--ranks", ranks]
        return json.loads(succeed(*command, "--json").out)

    few, many = plan(8), plan(64, "train.activation_checkpointing=true")
    assert few["parameters"] > 2e9
    assert few["checkpoint_bytes"] == pytest.approx(8 * few["parameters"], rel=0.01)
    assert few["memory_per_rank"] == min(few["memory_per_rank_by_zero_stage"].values()) > 3 * many["memory_per_rank"]
    assert few["activation_bytes"] > 4 * many["activation_bytes"]
    assert (few["flops_per_step"], few["epochs"], few["hours"]) == (
        many["flops_per_step"],
        many["epochs"],
        8 * many["hours"],
    )


def test_a_plan_covers_text_and_names_shards_that_cannot_be_read(corpus):
    assert "roughly" in succeed("plan", *corpus.text_run()).out
    assert "gone does not exist" in cli("plan", *corpus.slot_run(), "data.val=gone").err
