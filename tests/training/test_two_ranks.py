import numpy as np
import pytest
import torch

from launching import assert_same_run, checkpoints, last_state, launch_cases, read_checkpoint
from narrowing import narrowed
from posdiff.config.loading import load_run_config
from posdiff.io.run_folder import RunFolder
from posdiff.nn.batch import collate
from posdiff.training.loader import Loader
from posdiff.training.optimiser import lr_factor
from posdiff.training.preparation import initial_model, open_sources
from posdiff.training.streams import fresh_streams

STAGES = range(4)
NANS = ("nan_at", "nan_gradient_at")
BASELINES = ("b_tsort", "ranktxnet", "berson", "tgcm", "rebart", "bart_seq2seq", "po_la", "ganzzle")


def arguments(corpus, out, *more):
    steps = ["train.steps=5", "train.accumulate=2", "train.ema=0.9", "train.clip=0.5", "train.log_every=2"]
    return [*corpus.puzzle_run(), *steps, "train.checkpoint_every=1", "train.keep_checkpoints=9", f"out={out}", *more]


@pytest.fixture(scope="module")
def launched(corpus, tmp_path_factory):
    cases = {}
    for stage in STAGES:
        zero = f"train.zero={stage}"
        cases[f"whole{stage}"] = {"arguments": arguments(corpus, f"whole{stage}", zero)}
        cases[f"stop{stage}"] = {"arguments": arguments(corpus, f"parts{stage}", zero), "stop_at": 3}
        cases[f"resume{stage}"] = {"arguments": arguments(corpus, f"parts{stage}", zero)}
        for fault in NANS:
            short = arguments(corpus, f"{fault}{stage}", zero, "train.steps=3", "data.val=null")
            cases[f"{fault}{stage}"] = {"arguments": short, fault: 2}
    short = ["train.steps=2", "train.zero=3", "train.precision=bf16"]
    cases["text"] = {"arguments": [*corpus.text_run(), *short, "out=text"]}
    cases["uncached"] = {"arguments": [*corpus.text_run(), *short, "data.cache=false", "out=uncached"]}
    cases["story"] = {"arguments": [*corpus.story_run(), *short, "denoiser.kind=graph", "out=story"]}
    for name in BASELINES:
        cases[name] = {"arguments": [*narrowed(f"baselines/{name}", corpus), *short, "data.budget=40", f"out={name}"]}
    return launch_cases(tmp_path_factory.mktemp("two"), cases, ranks=2)


@pytest.fixture(scope="module")
def plain(corpus):
    """The same global batches through plain PyTorch: the weights, Adam's first moments, and the losses."""
    config = load_run_config(arguments(corpus, "unused"))
    model, source = initial_model(config, resuming=False), open_sources(config).train
    loaders = [Loader(config, source, fresh_streams(config, 2), rank, 2) for rank in range(2)]
    groups = [{"params": [one], "weight_decay": 0.01 * (one.dim() > 1)} for one in model.parameters()]
    optimiser, losses = torch.optim.AdamW(groups, betas=(0.9, 0.98)), []
    for step in range(5):
        sums, count = [], 0
        for rank, loader in enumerate(loaders):
            batches = [collate(loader.take().examples) for _ in range(2)]
            torch.manual_seed(int(np.random.default_rng([0, rank, step]).integers(2**63)))
            sums += [model(*batch) for batch in batches]
            count += sum(batch.packing.total for batch, _ in batches)
        optimiser.zero_grad()
        (sum(sums) / count).backward()
        losses.append(sum(sums).item() / count)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for group in optimiser.param_groups:
            group["lr"] = config.train.lr * lr_factor(step, config.train)
        optimiser.step()
    moments = {f"{name}/exp_avg": optimiser.state[one]["exp_avg"] for name, one in model.named_parameters()}
    return model.state_dict(), moments, losses


@pytest.mark.parametrize("stage", STAGES)
def test_each_zero_stage_matches_plain_pytorch(launched, plain, stage):
    run, (weights, moments, losses) = launched.folder / f"whole{stage}", plain
    found = last_state(run, "optimiser")
    torch.testing.assert_close({name: found[name] for name in moments}, moments, atol=2e-5, rtol=1e-2)
    # Adam turns the rounding noise of a gradient that is truly zero into a full step, so those are left out.
    for name, weight in last_state(run, "weights").items():
        moved = moments[f"{name}/exp_avg"].abs() > 1e-6
        torch.testing.assert_close(weight[moved], weights[name][moved], atol=2e-4, rtol=0)
    logged = [row["loss"] for row in RunFolder(run).rows() if "loss" in row]
    assert logged == pytest.approx([np.mean(losses[:2]), np.mean(losses[2:4]), losses[4]], rel=1e-3)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stop_on_one_rank_saves_and_resumes_bit_for_bit(launched, stage):
    assert "saved at step 3" in launched.results[f"stop{stage}"]
    assert_same_run(launched.folder / f"whole{stage}", launched.folder / f"parts{stage}")


@pytest.mark.parametrize("fault", NANS)
@pytest.mark.parametrize("stage", STAGES)
def test_nan_on_one_rank_skips_the_step_on_all(launched, stage, fault):
    third, second, first, _ = map(read_checkpoint, checkpoints(launched.folder / f"{fault}{stage}"))
    for name in (name for name in first.state if not name.startswith("averages")):
        assert torch.equal(second.state[name], first.state[name]), name
    assert all(tensor.isfinite().all() for tensor in third.state.values())
    assert not torch.equal(third.state["weights/encoder.stem.weight"], second.state["weights/encoder.stem.weight"])
    assert third.progress.skipped_steps == 1


@pytest.mark.parametrize("name", ["text", "story", *BASELINES])
def test_text_stories_and_the_baselines_train_in_bf16_under_zero_3(launched, name):
    assert launched.results[name] == "finished"
    assert RunFolder(launched.folder / name).rows()[0]["skipped_steps"] == 0


def test_features_that_are_not_cached_give_the_same_loss(launched):
    cached, uncached = (RunFolder(launched.folder / name).rows()[0]["loss"] for name in ("text", "uncached"))
    assert uncached == pytest.approx(cached, rel=0.01)
