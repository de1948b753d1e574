"""The published layer: PyTorch Geometric's TransformerConv on the complete graph of each set."""

import warnings
from functools import cache

import torch
from torch import Tensor, nn

from posdiff.nn.ragged import Packing

_PARTS = ("lin_query", "lin_key", "lin_value", "lin_skip")


@cache
def _weightless_layer(width_in: int, head_size: int, heads: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # importing it warns of torch.jit's deprecation
        from torch_geometric.nn import TransformerConv

        return TransformerConv(width_in, head_size, heads).to("meta")


def transformer_conv(x: Tensor, weight: Tensor, bias: Tensor, heads: int, packing: Packing) -> Tensor:
    """`weight` and `bias` stack the query, key, value and skip projections, in that order."""
    parameters: dict[str, Tensor] = {}
    for name, part_weight, part_bias in zip(_PARTS, weight.chunk(4), bias.chunk(4), strict=True):
        parameters |= {f"{name}.weight": part_weight, f"{name}.bias": part_bias}
    layer = _weightless_layer(weight.shape[1], len(weight) // (4 * heads), heads)
    return torch.func.functional_call(layer, parameters, (x, packing.pairs))
