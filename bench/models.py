"""The published model as posdiff runs it, against the same weights run layer by layer. Needs all of posdiff."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.operations import MIXED
from benchmarks.peers import Padding
from benchmarks.timing import Row, Timer
from posdiff.config.loading import load_run_config
from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet, Example, Solution
from posdiff.diffusion.graph import HEADS, GraphDenoiser
from posdiff.diffusion.sampler import ddim
from posdiff.nn.batch import SetBatch, Truth, collate
from posdiff.nn.encoder import Encoder, Features
from posdiff.training.adafactor import Adafactor


class PaddedDenoiser(nn.Module):
    """The usual dense form: padded to the largest set, with a mask where sizes differ."""

    def __init__(self, ours: GraphDenoiser) -> None:
        super().__init__()
        self.parts: Any = copy.deepcopy(ours)

    def condition(self, features: Features, batch: SetBatch, turns: Tensor | None = None) -> tuple[Tensor, Padding]:
        padding = Padding(batch.packing)
        return padding.pad(features.vectors), padding

    def forward(self, x_t: Tensor, t: Tensor, context: tuple[Tensor, Padding]) -> list[Tensor]:
        parts, (vectors, padding) = self.parts, context
        time = parts.time(t)[:, None].expand(-1, vectors.shape[1], -1)
        x = torch.cat([vectors, parts.position(padding.pad(x_t)), time], 2)
        x = residual = F.linear(F.gelu(F.linear(x, *parts.mlp_in())), *parts.mlp_out())
        for index, layer in enumerate(parts.layers):
            q, k, v, skip = F.linear(F.gelu(x) if index else x, *layer()).unflatten(2, (4, HEADS, -1)).unbind(2)
            x = (padding.attend(q, k, v) + skip).flatten(2)
        return [padding.unpad(parts.head_out(F.gelu(F.linear(x + residual, *parts.head_in())))).float()]

    def extra_loss(self, context: Any, truth: Truth) -> float:
        return 0.0


class StockEncoder(Encoder):
    """timm's own feature extractor."""

    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.network: Any = timm.create_model(ours.config.model, features_only=True, out_indices=ours.stages)
        self.network.load_state_dict(ours.network.state_dict(), strict=False)
        self.to(next(ours.parameters()).device)

    def forward(self, batch: SetBatch) -> Features:
        pieces = torch.from_numpy(np.concatenate([one.elements for one in batch.sets])).to(batch.device)
        mean, spread = (
            torch.tensor(self.network.pretrained_cfg[name], device=batch.device) for name in ("mean", "std")
        )
        images = ((pieces / 255 - mean) / spread).permute(0, 3, 1, 2).contiguous()
        return Features(torch.cat([stage.flatten(1) for stage in self.network(images)], 1))


def _puzzles(sizes: Sequence[int], device: torch.device) -> tuple[SetBatch, Truth]:
    rng = np.random.default_rng(0)
    sets = [
        ElementSet(rng.integers(256, size=(n, 32, 32, 3), dtype=np.uint8), Grid.parse(round(n**0.5))) for n in sizes
    ]
    return collate([Example(one, Solution.upright(rng.permutation(len(one)))) for one in sets], device)


def model_rows(timer: Timer) -> Iterator[Row]:
    """On a GPU, a batch is about 4,096 pieces."""
    config = load_run_config(
        ["puzzle/paper", "method.skipped_timesteps=0", *timer.size(["method.inference_ratio=100"], [], [])]
    )
    model, published, dense = (config.build(backend).to(timer.device) for backend in ("auto", "pyg", "torch"))
    for peer in (published, dense):
        peer.load_state_dict(model.state_dict())
    published.encoder = StockEncoder(model.encoder)
    dense.denoiser = PaddedDenoiser(model.denoiser)
    full = _puzzles(timer.size([4, 4], [144] * 8, [144] * 28), timer.device)
    mixed = _puzzles(timer.size([4, 9], MIXED, MIXED * 6), timer.device)

    yield from _denoiser_race(timer, "denoiser_step", full[0], model, {"pyg": published, "padded_sdpa": dense})
    yield from _denoiser_race(timer, "denoiser_mixed", mixed[0], model, {"padded_sdpa": dense})
    yield from _sampler_race(timer, full[0], model, dense)
    yield from _training_race(timer, full, model, {"pyg": published, "dense": dense})


def _denoiser_race(timer: Timer, name: str, batch: SetBatch, ours: Any, peers: dict[str, Any]) -> Iterator[Row]:
    vectors = torch.randn(batch.packing.total, ours.encoder.width, device=timer.device, requires_grad=True)
    x_t, t = torch.randn(len(vectors), 2, device=timer.device), torch.arange(len(batch.sets), device=timer.device)

    def step(model: Any, exact: bool = False) -> Tensor:
        with timer.autocast(exact):
            out = model.denoiser(x_t, t, model.denoiser.condition(Features(vectors), batch))[-1]
        return torch.autograd.grad(out.square().sum(), [vectors, *model.denoiser.parameters()])[0]

    others = {key: partial(step, peer) for key, peer in peers.items()}
    yield from timer.race(name, partial(step, ours), others, partial(step, peers["padded_sdpa"], exact=True))


def _sampler_race(timer: Timer, batch: SetBatch, ours: Any, dense: Any) -> Iterator[Row]:
    features = Features(torch.randn(batch.packing.total, ours.encoder.width, device=timer.device))
    start, ratio = torch.zeros(batch.packing.total, 2, device=timer.device), ours.settings.inference_ratio

    @torch.no_grad()
    def sample(model: Any, exact: bool = False) -> Tensor:
        with timer.autocast(exact):
            context = model.denoiser.condition(features, batch)
            if model is ours:
                return ours.paths(context, batch)[0, -1]
            steps = ddim(
                lambda x, t: model.denoiser(x, t, context)[-1], start, ours.schedule, batch.packing, "x_0", ratio
            )
            return list(steps)[-1]

    peers, reference = {"padded_sdpa": partial(sample, dense)}, partial(sample, dense, exact=True)
    yield from timer.race("sampler", partial(sample, ours), peers, reference, least_rounds=9)


def _training_race(timer: Timer, inputs: tuple[SetBatch, Truth], ours: Any, peers: dict[str, Any]) -> Iterator[Row]:
    """The rate is too low to move the weights, so that every loss can be compared."""
    optimisers: dict[Any, Any] = {peer: torch.optim.Adafactor(peer.parameters(), lr=1e-9) for peer in peers.values()}
    optimisers[ours] = Adafactor(ours.parameters(), lr=1e-9)

    def step(model: nn.Module, exact: bool = False) -> Tensor:
        torch.manual_seed(0)
        with timer.autocast(exact):
            loss = model(*inputs)
        loss.backward()
        optimisers[model].step()
        optimisers[model].zero_grad()
        return loss.detach()

    others = {key: partial(step, peer) for key, peer in peers.items()}
    if timer.dtype != torch.float32:
        others["ours_in_fp32"] = partial(step, ours, exact=True)
    reference = partial(step, peers["dense"], exact=True)
    yield from timer.race("train_step", partial(step, ours), others, reference, least_rounds=5)
