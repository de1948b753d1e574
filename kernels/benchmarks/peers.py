"""Other ways to attend within packed sets. Each takes a packing and returns a function of q, k and v."""

from collections.abc import Callable
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.packing import Packing

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


class Padding:
    def __init__(self, packing: Packing) -> None:
        self.shape = (len(packing), max(packing.sizes))
        real = torch.arange(self.shape[1], device=packing.device) < packing.tensor(packing.sizes)[:, None]
        self.rows = real.flatten().nonzero()[:, 0]
        self.mask = None if len(set(packing.sizes)) == 1 else real[:, None, None]

    def pad(self, x: Tensor) -> Tensor:
        if self.mask is not None:
            x = x.new_zeros(self.shape[0] * self.shape[1], *x.shape[1:]).index_copy(0, self.rows, x)
        return x.unflatten(0, self.shape)

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1) if self.mask is None else x.flatten(0, 1).index_select(0, self.rows)

    def attend(self, *qkv: Tensor) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in qkv)
        return F.scaled_dot_product_attention(q, k, v, self.mask).transpose(1, 2)


def padded_sdpa(packing: Packing) -> Attention:
    padding = Padding(packing)
    return lambda *qkv: padding.unpad(padding.attend(*map(padding.pad, qkv)))


def pyg(packing: Packing, heads: int, head_size: int) -> Attention:
    """TransformerConv's message passing, without its projections."""
    from torch_geometric.nn import TransformerConv

    layer = TransformerConv(1, head_size, heads)
    return lambda q, k, v: layer.propagate(packing.pairs, query=q, key=k, value=v, edge_attr=None)


def varlen(packing: Packing) -> Attention:
    from torch.nn.attention.varlen import varlen_attn

    offsets, longest = packing.tensor(packing.offsets, torch.int32), max(packing.sizes)
    return lambda q, k, v: varlen_attn(q, k, v, offsets, offsets, longest, longest)  # type: ignore[return-value]


def flex(packing: Packing) -> Attention:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    set_of, total = packing.set_of, packing.total
    mask = create_block_mask(lambda _, __, i, j: set_of[i] == set_of[j], None, None, total, total, packing.device)
    attention: Callable[..., Tensor] = torch.compile(flex_attention, dynamic=False)
    return lambda *qkv: attention(*(x.transpose(0, 1)[None] for x in qkv), block_mask=mask)[0].transpose(0, 1)


def attention_peers(packing: Packing, heads: int, head_size: int, dtype: torch.dtype) -> dict[str, Attention]:
    peers = {"padded_sdpa": padded_sdpa(packing)}
    if find_spec("torch_geometric"):
        peers["pyg"] = pyg(packing, heads, head_size)
    if packing.device.type == "cuda" and dtype != torch.float32:
        peers |= {"varlen": varlen(packing), "flex": flex(packing)}
    return peers
