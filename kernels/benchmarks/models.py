"""The published model as posdiff runs it, against the same weights run layer by layer. Needs all of posdiff."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.operations import MIXED
from benchmarks.peers import Padding
from benchmarks.timing import Row, Track
from posdiff.config.loading import load_run_config
from posdiff.denoiser.graph import HEADS, GraphDenoiser
from posdiff.diffusion.sampler import ddim
from posdiff.encoders.base import Encoder
from posdiff.features import Features
from posdiff.grid import Grid
from posdiff.sets import ElementSet, Example, SetBatch, Solution, Truth, collate

FULL = (144,) * 8


class PaddedDenoiser(nn.Module):
    """The usual dense form: padded to the largest set, with a mask where sizes differ."""

    def __init__(self, ours: GraphDenoiser) -> None:
        super().__init__()
        self.parts: Any = copy.deepcopy(ours)

    def condition(self, features: Features, batch: SetBatch) -> tuple[Tensor, Padding]:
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


def model_rows(track: Track) -> Iterator[Row]:
    config = load_run_config(["puzzle/paper"])
    model: Any = config.build().to(track.device)
    published: Any = config.build("pyg").to(track.device)
    published.load_state_dict(model.state_dict())
    published.encoder = StockEncoder(model.encoder)
    ours, padded = model.denoiser, PaddedDenoiser(model.denoiser)

    def denoiser_steps(sizes: Sequence[int]) -> Callable[[Any], Tensor]:
        batch, _ = _puzzles(sizes, track.device)
        vectors = torch.randn(batch.packing.total, 1088, device=track.device, requires_grad=True)
        x_t, t = torch.randn(len(vectors), 2, device=track.device), torch.arange(len(sizes), device=track.device)

        def step(denoiser: Any) -> Tensor:
            with track.autocast():
                out = denoiser(x_t, t, denoiser.condition(Features(vectors), batch))[-1]
            return torch.autograd.grad(out.square().sum(), [vectors, *denoiser.parameters()])[0]

        return step

    step = denoiser_steps(FULL)
    peers = {"pyg": partial(step, published.denoiser), "padded_sdpa": partial(step, padded)}
    yield from track.race("denoiser_step", partial(step, ours), peers)
    step = denoiser_steps(MIXED)
    yield from track.race("denoiser_mixed", partial(step, ours), {"padded_sdpa": partial(step, padded)})

    batch, truth = _puzzles(FULL, track.device)
    features = Features(torch.randn(batch.packing.total, 1088, device=track.device))

    @torch.no_grad()
    def sample(denoiser: Any) -> Tensor:
        with track.autocast():
            context = denoiser.condition(features, batch)
            if denoiser is ours:
                return model.paths(context, batch)[0][-1]
            start = torch.zeros(batch.packing.total, 2, device=track.device)
            return list(
                ddim(lambda x, t: denoiser(x, t, context)[-1], start, model.schedule, batch.packing, "x_0", 10)
            )[-1]

    yield from track.race("sampler", partial(sample, ours), {"padded_sdpa": partial(sample, padded)}, least_rounds=9)

    def train_step(trained: nn.Module, optimiser: torch.optim.Optimizer) -> Tensor:
        torch.manual_seed(0)
        with track.autocast():
            loss = trained(batch, truth)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    own, theirs = (
        partial(train_step, one, torch.optim.Adafactor(one.parameters(), lr=1e-4)) for one in (model, published)
    )
    yield from track.race("train_step", own, {"pyg": theirs}, least_rounds=5)
