import numpy as np
import pytest
import torch

from posdiff.config.loading import load_run_config
from posdiff.core.sets import Example
from posdiff.diffusion import iterative
from posdiff.diffusion.denoiser import Setting
from posdiff.diffusion.graph import GraphDenoiser
from posdiff.diffusion.sampler import ddim
from posdiff.diffusion.schedule import Schedule
from posdiff.diffusion.space import Space
from posdiff.nn.batch import SetBatch, collate
from posdiff.nn.encoder import Features
from posdiff.nn.ragged import Packing
from support import fit, puzzle


def rows(*sizes):
    return SetBatch([Example.in_order(range(size)).given for size in sizes])


def test_schedule_matches_the_published_one():
    alpha_bars = Schedule(100).alpha_bars(torch.device("cpu"))
    assert alpha_bars[[0, -1]].tolist() == pytest.approx([0.9999, 0.3636], abs=1e-4)
    assert len(Schedule(300).visited(10)) == 30


def test_forward_process_has_the_right_mean_and_spread_per_set():
    packing, schedule = Packing([20000, 20000]), Schedule(300)
    x_t = schedule.add_noise(torch.ones(40000, 1), torch.randn(40000, 1), torch.tensor([30, 250]), packing).view(2, -1)
    alpha_bar = schedule.alpha_bars(x_t.device)[[30, 250]]
    torch.testing.assert_close((x_t.mean(1), x_t.var(1)), (alpha_bar.sqrt(), 1 - alpha_bar), atol=0.03, rtol=0)


@pytest.mark.parametrize("target", ["x_0", "noise"])
@pytest.mark.parametrize(("ratio", "eta"), [(10, 0.0), (7, 1.0), (1000, 0.0)])
def test_sampler_reaches_x_0_with_a_perfect_denoiser(target, ratio, eta):
    packing, schedule, x_0 = Packing([4, 6]), Schedule(300), torch.rand(10, 2)

    def predict(x_t, t):
        alpha_bar = schedule.level(t, packing)
        return x_0 if target == "x_0" else (x_t - alpha_bar.sqrt() * x_0) / (1 - alpha_bar).sqrt()

    *_, last = ddim(predict, torch.randn(10, 2), schedule, packing, target, ratio, eta)
    torch.testing.assert_close(last, x_0, atol=1e-4, rtol=0)


@pytest.mark.parametrize("target", ["x_0", "noise"])
def test_every_step_lands_on_the_forward_process_at_the_timestep_that_the_denoiser_is_told(target):
    packing, schedule, (x_0, noise), asked = Packing([4, 6]), Schedule(300), torch.randn(2, 10, 2), []

    def noised(t):
        return schedule.add_noise(x_0, noise, torch.tensor([t, t]), packing)

    def predict(x_t, t):
        asked.append(t.tolist())
        return x_0 if target == "x_0" else noise

    steps = list(ddim(predict, noised(299), schedule, packing, target, ratio=70))
    assert asked == [[t, t] for t in (299, 229, 159, 89, 19)]
    torch.testing.assert_close(steps, [*map(noised, (229, 159, 89, 19)), x_0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("spacing", "expected"), [("centres", [-0.75, -0.25, 0.25, 0.75]), ("linspace", [-1, -1 / 3, 1 / 3, 1])]
)
def test_positions_follow_the_spacing_and_invert(spacing, expected):
    batch, space = rows(4, 1), Space(1, spacing)
    cells = batch.cells_of(torch.tensor([0, 1, 2, 3, 0]))
    positions = space.to_positions(cells, batch.extent)
    assert positions.flatten().tolist() == pytest.approx([*expected, 0])
    torch.testing.assert_close(space.to_cells(positions, batch.extent), cells)


def denoise(denoiser, features, x_t, batch):
    return denoiser(x_t, torch.arange(len(batch.sets)) * 40, denoiser.condition(Features(features), batch))[-1]


def test_folded_denoiser_equals_the_published_layers_on_every_backend():
    batch, features, x_t = rows(7, 3), torch.randn(10, 1088), torch.randn(10, 2)
    denoiser, results = GraphDenoiser(Setting(1088, 2, Schedule(300), "pyg")), []
    assert sum(parameter.numel() for parameter in denoiser.parameters()) == 3_234_610
    for denoiser.backend in ("pyg", "torch", "triton"):
        out = denoise(denoiser, features, x_t, batch)
        results.append([out, *torch.autograd.grad(out.square().sum(), list(denoiser.parameters()))])
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_published_denoiser_compiles_without_graph_breaks(backend):
    batch, features, x_t = rows(3, 3, 5), torch.randn(11, 16), torch.randn(11, 1)
    denoiser = GraphDenoiser(Setting(16, 1, Schedule(300), backend))
    expected = denoise(denoiser, features, x_t, batch)
    compiled = torch.compile(denoise, fullgraph=True, backend="aot_eager")(denoiser, features, x_t, rows(3, 3, 5))
    torch.testing.assert_close(compiled, expected)


@pytest.mark.parametrize("config", ["puzzle/paper", "puzzle/cpu"])
def test_a_training_step_never_reads_a_tensor_on_the_host(config):
    """Meta tensors have no values, so anything that would wait for a GPU raises."""
    model = load_run_config([config]).build().to("meta")
    model(*collate([puzzle("3x3"), puzzle("2x4")], "meta")).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())  # ZeRO aborts otherwise


@pytest.mark.parametrize("kind", ["graph", "precedence"])
def test_samples_in_one_packing_equal_samples_one_by_one(corpus, monkeypatch, kind):
    model = load_run_config([*corpus.text_run(), f"denoiser.kind={kind}"]).build().eval()
    batch = SetBatch([Example.in_order(["first .", "the cat .", "then ."][:size]).given for size in (3, 2)])
    with torch.no_grad():
        context = model.denoiser.condition(model.encoder(batch), batch)
        together = model.paths(context, batch)
        monkeypatch.setattr(iterative, "_PAIRS_AT_ONCE", 1)
        torch.testing.assert_close(together, model.paths(context, batch))
    assert len(together[:, 1].unique(dim=0)) == 6


@pytest.mark.parametrize(("backbone", "dtype"), [("test_efficientnet", torch.float32), ("test_resnet", torch.bfloat16)])
def test_on_a_cpu_bf16_passes_over_the_backbones_that_it_would_slow(backbone, dtype):
    encoder = load_run_config(["puzzle/paper", f"encoder.model={backbone}"]).build().encoder
    with torch.autocast("cpu", torch.bfloat16):
        assert encoder(collate([puzzle("2x2")])[0]).vectors.dtype == dtype


def test_the_papers_network_overfits_a_few_puzzles():
    model = load_run_config(["puzzle/paper", "encoder.pretrained=false"]).build()
    assert model.encoder.width == 1088
    names = ("astronaut.png", "coffee.png")
    fit(model, lambda: [puzzle("6x6", name=name) for name in names], steps=150, lr=1e-3)
    reshuffled = [puzzle("6x6", seed=5, name=name) for name in names]
    for solution, example in zip(model.solve(collate(reshuffled)[0]), reshuffled, strict=True):
        np.testing.assert_array_equal(solution.slots, example.answer.slots)


def test_the_papers_network_cannot_see_the_order_of_its_input():
    model, given, order = (
        load_run_config(["puzzle/paper"]).build(),
        puzzle("3x4").given,
        np.random.default_rng(1).permutation(12),
    )
    first, second = (model.solve(SetBatch([one]))[0].path for one in (given, given.reordered(order)))
    assert first[-1].std(0).min() > 1e-3
    np.testing.assert_allclose(second, first[:, order], atol=1e-4)


def test_the_baseline_is_the_same_network_in_one_step_from_zero():
    paper, baseline = (load_run_config([name]).build().eval() for name in ("puzzle/paper", "puzzle/transformer"))
    baseline.load_state_dict(paper.state_dict())
    (solution,) = baseline.solve(collate([puzzle("3x3")])[0])
    assert solution.path.shape == (2, 9, 2)
    assert (solution.path[0] == 1).all()
