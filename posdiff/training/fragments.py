"""A rank's share of a tensor. Every ZeRO stage gives it one run of the flattened values, so one type serves all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from posdiff.nn.trainable import fitting
from posdiff.training.cluster import Cluster


class Fragment(NamedTuple):
    values: Tensor  # flat, and perhaps empty; or all of the tensor, if `start` is None
    shape: torch.Size  # of the whole
    start: int | None = None  # in the flattened whole. None if every rank has all of it.

    @classmethod
    def whole(cls, tensor: Tensor) -> "Fragment":
        return cls(tensor.detach(), tensor.shape)

    def holding(self, values: Tensor) -> "Fragment":
        return self._replace(values=values)

    def cut_from(self, whole: Tensor) -> Tensor:
        return whole if self.start is None else whole.flatten()[self.start : self.start + len(self.values)]


Fragments = Mapping[str, Fragment]


def even_share(padded: Tensor, shape: torch.Size, rank: int) -> Fragment:
    """ZeRO 3 gives all ranks equal runs, and pads the last."""
    start = min(rank * len(padded), shape.numel())
    return Fragment(padded.detach()[: shape.numel() - start], shape, start)


def fragments_of(model: nn.Module, rank: int) -> dict[str, Fragment]:
    """Its state dict, as it lies between steps. Writing to the values changes the model."""
    state: dict[str, Any] = model.state_dict(keep_vars=True)
    return {
        name: even_share(one.ds_tensor, one.ds_shape, rank) if hasattr(one, "ds_tensor") else Fragment.whole(one)
        for name, one in state.items()
    }


def fill(fragments: Fragments, weights: Mapping[str, Tensor]) -> None:
    for name, whole in fitting(weights, {name: fragment.shape for name, fragment in fragments.items()}):
        fragments[name].values.copy_(fragments[name].cut_from(whole))


def gathered(fragments: Sequence[Fragment], device: torch.device) -> list[Tensor]:
    """The whole tensors, on every rank. All ranks must call this together.

    Runs may be of any length, so each rank puts its own among zeros, and the sum is the whole.
    """
    wholes = [fragment.values for fragment in fragments]
    for dtype in dict.fromkeys(one.values.dtype for one in fragments if one.start is not None):
        split = {at: one for at, one in enumerate(fragments) if one.start is not None and one.values.dtype == dtype}
        sizes = [one.shape.numel() for one in split.values()]
        flat = torch.zeros(sum(sizes), dtype=dtype, device=device)
        for (at, fragment), whole in zip(split.items(), flat.split(sizes), strict=True):
            fragment.cut_from(whole).copy_(fragment.values)
            wholes[at] = whole.view(fragment.shape)
        dist.all_reduce(flat)
    return wholes


class _Gathering(Mapping[str, Tensor]):
    def __init__(self, fragments: Fragments, cluster: Cluster) -> None:
        self.fragments, self.cluster = fragments, cluster

    def __getitem__(self, name: str) -> Tensor:
        return gathered([self.fragments[self.cluster.broadcast(name)]], self.cluster.device)[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fragments)

    def __len__(self) -> int:
        return len(self.fragments)


def lend_to_leader(fragments: Fragments, cluster: Cluster, work: Callable[[Mapping[str, Tensor]], object]) -> None:
    """The leader's work gets each tensor whole when it asks for it. The other ranks serve it until it is done."""

    def lead() -> None:
        try:
            work(_Gathering(fragments, cluster))
        finally:
            cluster.broadcast("")

    def serve() -> None:
        while name := cluster.broadcast(""):
            gathered([fragments[name]], cluster.device)

    cluster.on_all(lead if cluster.is_leader else serve)
