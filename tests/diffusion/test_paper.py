"""The `paper` configs do what the authors' runs did."""

import numpy as np
import pytest
import torch

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.core.sets import Example
from posdiff.io.sources import open_source
from posdiff.nn.batch import SetBatch
from support import V1, loader_of, puzzle


@pytest.mark.parametrize(("overrides", "slots"), [([], [0, 1, 2, 3, 4]), (["method.decoder=greedy"], [1, 0, 2, 3, 4])])
def test_sequences_are_decoded_by_sorting(corpus, overrides, slots):
    model = load_run_config([*corpus.text_run("sentences/paper"), *overrides]).build().eval()
    cells = torch.tensor([1.2, 1.3, 1.4, 2.9, 3.2])
    model.paths = lambda *_: (cells / 2 - 1).view(1, 1, 5, 1)
    (solution,) = model.solve(SetBatch([Example.in_order(["the cat ."] * 5).given]))
    np.testing.assert_allclose(solution.path[-1, :, 1], cells, atol=1e-6)
    assert solution.slots.tolist() == slots


def test_sorting_is_the_default_of_new_sequence_configs_alone(monkeypatch):
    decoders = {name: load_run_config([name]).method.decoder for name in ("story/cpu", "sentences/transformer")}
    assert set(decoders.values()) == {"sort"}
    assert load_run_config(["puzzle/transformer"]).method.decoder == "greedy"
    monkeypatch.chdir(V1)
    assert posdiff.load("text.safetensors").method.settings.decoder == "greedy"
    with pytest.raises(posdiff.InputError, match="sort orders sequences"):
        posdiff.load("puzzle", overrides=["method.decoder=sort"])


@pytest.mark.parametrize(("task", "sets"), [("puzzle", 8), ("sentences", 32), ("story", 8)])
def test_batches_have_the_authors_sizes(corpus, task, sets):
    shards = {"puzzle": corpus.puzzles, "sentences": corpus.sentences, "story": corpus.stories}[task]
    config = load_run_config([f"{task}/paper", "data.workers=0"])
    loader = loader_of(config, open_source(str(shards), task))
    assert [len(loader.take().examples) for _ in range(3)] == [sets] * 3


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [([], range(290, -1, -10)), (["method.inference_ratio=300"], [290]), (["method.timesteps=5"], [0])],
)
def test_sampling_visits_the_authors_timesteps(corpus, overrides, steps):
    tiny = f"encoder={{model: '{corpus.image_model}', size: 8, strides: [4]}}"
    model, visited = load_run_config(["puzzle/paper", tiny, *overrides]).build().eval(), []
    model.denoiser.register_forward_pre_hook(lambda _, inputs: visited.append(inputs[1].item()))
    model.solve(SetBatch([puzzle(2).given]))
    assert visited == list(steps)


@pytest.mark.parametrize("task", ["puzzle", "sentences"])
def test_two_cores_keep_the_published_denoiser_and_sampler_and_the_baseline_differs_only_in_diffusion(task):
    paper, small, plain = (load_run_config([f"{task}/{name}"]) for name in ("paper", "paper_cpu", "transformer_cpu"))
    assert (small.denoiser, small.method) == (paper.denoiser, paper.method)
    assert plain.model_copy(update={"method": small.method, "out": small.out}) == small
    assert (plain.method.model_dump() | {"kind": "diffusion"}).items() <= small.method.model_dump().items()
