"""The published denoiser: four graph transformer layers on the complete graph of each set."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.method import DenoiserConfig
from posdiff.diffusion.denoiser import Denoiser, Setting
from posdiff.nn import ops
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ops.pyg import transformer_conv
from posdiff.nn.ragged import Packing

HEADS = 8
EMBEDDING = 32
BOTTLENECK = 128
HIDDEN = 256


class GraphConfig(DenoiserConfig):
    kind: Literal["graph"] = "graph"

    def build(self, setting: Setting) -> "GraphDenoiser":
        return GraphDenoiser(setting)


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)

    def after(self, first: "Affine") -> "Affine":
        return Affine(self.weight @ first.weight, self.weight @ first.bias + self.bias)

    def chunk(self, parts: int) -> list["Affine"]:
        return [Affine(*part) for part in zip(self.weight.chunk(parts), self.bias.chunk(parts), strict=True)]


class Weights(nn.Linear):
    """Hands out its parameters through a call, which is when ZeRO 3 gathers them."""

    def forward(self) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return self.weight.view_as(self.weight), self.bias.view_as(self.bias)


class Folded(NamedTuple):
    """Linear maps with nothing between them, multiplied out: half the arithmetic for the same result."""

    projected_features: Tensor
    from_state: Tensor
    inner_layers: list[Affine]
    queries: Affine
    keys: Tensor  # no bias: it would move all of a query's scores alike
    values: Affine  # already taken through the head's first layer, head by head
    shortcut: Affine  # the last skip and the MLP's output, likewise
    packing: Packing


class GraphDenoiser(Denoiser):
    repeatable = True

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.backend = setting.backend
        joined = setting.width + 2 * EMBEDDING
        width = -(-joined // HEADS) * HEADS
        self.position = nn.Sequential(nn.Linear(setting.dims, 16), nn.GELU(), nn.Linear(16, EMBEDDING))
        self.time = nn.Embedding(setting.schedule.timesteps, EMBEDDING)
        self.mlp_in, self.mlp_out = Weights(joined, BOTTLENECK), Weights(BOTTLENECK, width)
        # Query, key, value and skip are one projection.
        shapes = [(width, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, width)]
        self.layers = nn.ModuleList(Weights(width_in, 4 * width_out) for width_in, width_out in shapes)
        self.head_in, self.head_out = Weights(width, 32), nn.Linear(32, setting.dims)

    def condition(
        self, features: Features, batch: SetBatch, turns: Tensor | None = None
    ) -> Folded | tuple[Tensor, Packing]:
        if self.backend == "pyg":
            return features.vectors, batch.packing
        mlp_in, mlp_out, head = (Affine(*layer()) for layer in (self.mlp_in, self.mlp_out, self.head_in))
        first, *middle, last = (Affine(*layer()) for layer in self.layers)
        from_features, from_state = mlp_in.weight.split([features.vectors.shape[1], 2 * EMBEDDING], 1)
        query, key, value, skip = last.chunk(4)
        by_head = head.weight.unflatten(1, (HEADS, -1)).transpose(0, 1)
        values = Affine(
            (by_head @ value.weight.unflatten(0, (HEADS, -1))).flatten(0, 1),
            (by_head @ value.bias.view(HEADS, -1, 1)).flatten(),
        )
        shortcut = head.after(Affine(torch.cat([skip.weight, mlp_out.weight], 1), skip.bias + mlp_out.bias))
        projected = F.linear(features.vectors, from_features, mlp_in.bias)
        inner = [first.after(mlp_out), *middle]
        return Folded(projected, from_state, inner, query, key.weight, values, shortcut, batch.packing)

    def capturable(self, context: Folded | tuple[Tensor, Packing]) -> bool:
        return isinstance(context, Folded)

    def repeated(self, context: Folded | tuple[Tensor, Packing], packing: Packing) -> Folded | tuple[Tensor, Packing]:
        features = context[0].repeat(packing.total // len(context[0]), 1)
        if isinstance(context, Folded):
            return context._replace(projected_features=features, packing=packing)
        return features, packing

    def forward(self, x_t: Tensor, t: Tensor, context: Folded | tuple[Tensor, Packing]) -> list[Tensor]:
        with full_precision(x_t.device):
            state = torch.cat([self.position(x_t), self.time(t[context[-1].set_of])], 1)
        hidden = self._folded(state, context) if isinstance(context, Folded) else self._layer_by_layer(state, *context)
        with full_precision(x_t.device):
            return [self.head_out(F.gelu(hidden.float()))]

    def _folded(self, state: Tensor, folded: Folded) -> Tensor:
        x = bottleneck = F.gelu(folded.projected_features + F.linear(state, folded.from_state))
        for layer in folded.inner_layers:
            q, k, v, skip = layer(x).view(len(x), 4, HEADS, -1).unbind(1)
            x = ops.attend(q, k, v, folded.packing, self.backend, skip, gelu=True).flatten(1)
        projections = folded.queries(x), F.linear(x, folded.keys), folded.values(x)
        q, k, v = (one.view(len(x), HEADS, -1) for one in projections)
        attended = ops.attend(q, k, v, folded.packing, self.backend)
        return attended.sum(1) + folded.shortcut(torch.cat([x, bottleneck], 1))

    def _layer_by_layer(self, state: Tensor, vectors: Tensor, packing: Packing) -> Tensor:
        x = residual = F.linear(F.gelu(F.linear(torch.cat([vectors, state], 1), *self.mlp_in())), *self.mlp_out())
        for index, layer in enumerate(self.layers):
            weight, bias = layer()
            x = transformer_conv(F.gelu(x) if index else x, weight, bias, HEADS, packing)
        return F.linear(x + residual, *self.head_in())
