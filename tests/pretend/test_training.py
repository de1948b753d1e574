"""Every bundled config, narrowed, trains, validates, saves, resumes and solves on the pretend device."""

import pytest
import torch

import posdiff
from launching import assert_same_run, last_state, launch_cases
from narrowing import narrowed
from posdiff.config.loading import BUNDLED
from posdiff.io.run_folder import RunFolder
from pretend_cuda import GPU
from support import page, puzzle

CONFIGS = sorted(path.relative_to(BUNDLED).with_suffix("").as_posix() for path in BUNDLED.glob("*/*.yaml"))
# Narrowed, the other two-core configs are the ones that they extend.
CONFIGS = [name for name in CONFIGS if not name.endswith("_cpu") or name in ("puzzle/paper_cpu", "puzzle/gaps_cpu")]
BEST = ("puzzle/best", "sentences/best", "story/best")
STRICT = {"PYTHONWARNINGS": "error:not using the Triton,error:going on without a CUDA graph"}
ENGINES = {f"zero{stage}": [f"train.zero={stage}"] for stage in range(4)}
ENGINES |= {f"offload{stage}": [f"train.zero={stage}", "train.offload=true"] for stage in (1, 2, 3)}


def selected(request, names):
    """Those whose tests are to run, so that -k also spares their training."""
    items = [item for item in request.session.items if item.module is request.module and hasattr(item, "callspec")]
    return [name for name in names if any(item.callspec.params["name"] == name for item in items)]


@pytest.fixture(scope="module")
def one_rank(request, corpus, tmp_path_factory):
    cases = {}
    for name in selected(request, CONFIGS):
        cases[f"stop {name}"] = {"arguments": narrowed(name, corpus), "stop_at": 1}
        cases[name] = {"arguments": narrowed(name, corpus)}
    return launch_cases(tmp_path_factory.mktemp("one"), cases, **STRICT)


@pytest.mark.parametrize("name", CONFIGS)
def test_config_trains_resumes_and_solves_on_the_device_that_is_asked_for(one_rank, name):
    assert "saved at step 1" in one_rank.results[f"stop {name}"]
    assert one_rank.results[name] == "finished"
    assert one_rank.log.count("1 rank(s) of pretend CUDA device") == len(one_rank.results)
    losses, scores = RunFolder(one_rank.folder / name).rows()
    assert (losses["step"], losses["skipped_steps"], scores["step"]) == (2, 0, 2)

    text = ["first the cat .", "then the hen sat .", "later ."]
    grid = "1x4" if name == "puzzle/shreds" else "2x3"
    sets = {
        "puzzle": (puzzle(grid).given.elements, grid),
        "sentences": (text,),
        "story": ([(page(0), one) for one in text],),
    }
    for device in ("cpu", "cuda:1"):
        with GPU.counting() as tally:
            solver = posdiff.load(one_rank.folder / name, device=device)
            slots = solver.solve(*sets[solver.task.kind]).slots
        assert sorted(slots) == list(range(len(sets[solver.task.kind][0])))
        assert tally.devices == {torch.device(device)} - {torch.device("cpu")}


@pytest.fixture(scope="module")
def two_ranks(request, corpus, tmp_path_factory):
    cases = {}
    for name in dict.fromkeys(["zero0", *selected(request, ENGINES)]):
        run = [
            *corpus.puzzle_run(),
            *ENGINES[name],
            "train={steps: 3, ema: 0.9, log_every: 1}",
            "data={budget: 12, val_limit: 2}",
        ]
        cases[name] = {"arguments": [*run, f"out={name}"]}
        cases[f"stop {name}"] = {"arguments": [*run, f"out={name}-parts"], "stop_at": 2}
        cases[f"resume {name}"] = {"arguments": [*run, f"out={name}-parts"]}
        cases[f"nan {name}"] = {"arguments": [*run, "data.val=null", "train.steps=2", f"out={name}-nan"], "nan_at": 1}
    for name in BEST:
        cases[name] = {"arguments": [*narrowed(name, corpus), "train.zero=3"]}
    cases["puzzle/paper"] = {"arguments": narrowed("puzzle/paper", corpus)}
    on_cpu = launch_cases(tmp_path_factory.mktemp("cpu"), {"zero0": cases["zero0"]}, ranks=2, PYTHONPATH="")
    return launch_cases(tmp_path_factory.mktemp("two"), cases, ranks=2, gpus=True, **STRICT), on_cpu


@pytest.mark.parametrize("name", ENGINES)
def test_two_ranks_follow_the_cpu_resume_exactly_and_skip_a_nan(two_ranks, name):
    launched, on_cpu = two_ranks
    runs = (launched.folder / name, on_cpu.folder / "zero0")
    losses, expected = ([row["loss"] for row in RunFolder(run).rows() if "loss" in row] for run in runs)
    assert len(losses) == 3
    assert losses == pytest.approx(expected, rel=2e-3)
    assert "saved at step 2" in launched.results[f"stop {name}"]
    assert_same_run(launched.folder / name, launched.folder / f"{name}-parts")
    assert RunFolder(launched.folder / f"{name}-nan").rows()[-1]["skipped_steps"] == 1
    assert all(tensor.isfinite().all() for tensor in last_state(launched.folder / f"{name}-nan").values())


def test_two_ranks_train_slot_diffusion_and_the_published_model(two_ranks):
    assert "2 rank(s) of pretend CUDA device, bf16" in two_ranks[0].log
    assert {two_ranks[0].results[name] for name in (*BEST, "puzzle/paper")} == {"finished"}
