"""Other ways to attend within packed sets. Each takes a packing and returns a function of q, k and v."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from posdiff.nn import ops
from posdiff.nn.ragged import Packing

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]

_SDPA_BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


class Padding:
    """Dense attention's usual form: padded to the largest set, with a mask where sizes differ."""

    def __init__(self, packing: Packing) -> None:
        self.pad, self.unpad = packing.pad, packing.unpad
        real = torch.arange(max(packing.sizes), device=packing.device) < packing.tensor(packing.sizes)[:, None]
        self.mask = None if len(packing.runs) == 1 else real[:, None, None]

    def attend(self, *qkv: Tensor) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in qkv)
        return F.scaled_dot_product_attention(q, k, v, self.mask).transpose(1, 2)


def padded_sdpa(packing: Packing) -> Attention:
    padding = Padding(packing)
    return lambda *qkv: padding.unpad(padding.attend(*map(padding.pad, qkv)))


def with_backend(backend: SDPBackend, attend: Attention) -> Attention:
    def forced(*qkv: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return attend(*qkv)

    return forced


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


def _on_first_use(make: Callable[[Packing], Attention], packing: Packing) -> Attention:
    """So that a peer that cannot even be set up is left out of its race, and does not end the suite."""
    made = cache(make)
    return lambda *qkv: made(packing)(*qkv)


def attention_peers(packing: Packing, heads: int, head_size: int, dtype: torch.dtype) -> dict[str, Attention]:
    peers = {"padded_sdpa": padded_sdpa(packing)}
    if find_spec("torch_geometric"):
        peers["pyg"] = pyg(packing, heads, head_size)
    if packing.device.type == "cuda":
        for name, backend in _SDPA_BACKENDS.items():  # Flash takes no mask, so each size gets a call of its own
            peers[name] = with_backend(backend, peers["padded_sdpa"])
            peers[f"{name}_by_size"] = with_backend(backend, lambda q, k, v: ops.attend(q, k, v, packing, "torch"))
    if packing.device.type == "cuda" and dtype != torch.float32:
        peers |= {make.__name__: _on_first_use(make, packing) for make in (varlen, flex)}
    return peers
