"""Sets of different sizes, laid end to end."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import accumulate, groupby
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")


def to_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Host values as a tensor, without making the host wait for the GPU."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda" and not tensor.is_cuda:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@cache
def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """Sent to each device once."""
    with torch.inference_mode(False):
        return to_device(values, device)


def _cached(make: Callable[[Any], T]) -> T:
    """Python 3.11's `cached_property` takes a lock, at which torch.compile breaks its graph."""
    name = make.__name__

    def get(packing: "Packing") -> T:
        if name not in packing._tables:
            packing._tables[name] = make(packing)
        return packing._tables[name]

    return cast(T, property(get, doc=make.__doc__))


def _set_numbers(sizes: tuple[int, ...]) -> Any:
    return np.concatenate([np.full(size, number) for number, size in enumerate(sizes)])


class Run(NamedTuple):
    """Neighbouring sets of one size, which a view turns into a dense batch."""

    sets: int
    size: int


class Packing:
    """Sizes stay on the host, so that nothing derived from them waits on the GPU."""

    def __init__(self, sizes: Iterable[int], device: torch.device | str = "cpu") -> None:
        self.sizes = tuple(sizes)
        if not self.sizes or min(self.sizes) < 1:
            raise ValueError(f"a packing needs sets of at least one element, not {self.sizes}")
        self.device = torch.device(device)
        self.offsets = tuple(accumulate(self.sizes, initial=0))
        self.total = self.offsets[-1]
        self.runs = tuple(Run(len(list(same)), size) for size, same in groupby(self.sizes))
        self._tables: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def tensor(self, values: Any, dtype: torch.dtype | None = None) -> Tensor:
        return to_device(values, self.device, dtype)

    def spread(self, per_set: Any, dtype: torch.dtype | None = None) -> Tensor:
        """Host values, one per set, as a tensor with one per element."""
        return self.tensor(np.asarray(per_set)[_set_numbers(self.sizes)], dtype)

    def table(self, make: Callable[..., Any], *arguments: Hashable) -> Tensor:
        """`make(sizes, *arguments)` as a tensor, made once."""
        key = (make.__name__, *arguments)
        if key not in self._tables:
            self._tables[key] = self.tensor(make(self.sizes, *arguments))
        return self._tables[key]

    def repeated(self, times: int) -> "Packing":
        return Packing(self.sizes * times, self.device)

    @_cached
    def bounds(self) -> Tensor:
        return self.tensor(self.offsets)

    @_cached
    def set_of(self) -> Tensor:
        return self.tensor(_set_numbers(self.sizes))

    @_cached
    def size_of(self) -> Tensor:
        return self.spread(self.sizes, torch.float32)

    @_cached
    def start_of(self) -> Tensor:
        return self.spread(self.offsets[:-1])

    @_cached
    def pairs(self) -> Tensor:
        """[2, sum of n * n]: every (i, j) within a set, row-major, set after set."""
        spans = zip(self.offsets, self.sizes, strict=False)
        return self.tensor(np.hstack([start + np.indices((size, size)).reshape(2, -1) for start, size in spans]))

    @_cached
    def mirrored_pairs(self) -> Tensor:
        """For each of `pairs`, the index of (j, i)."""
        starts = accumulate((size * size for size in self.sizes), initial=0)
        blocks = [
            start + np.arange(n * n).reshape(n, n).T.ravel() for start, n in zip(starts, self.sizes, strict=False)
        ]
        return self.tensor(np.concatenate(blocks))

    @_cached
    def padded_rows(self) -> Tensor:
        """Each element's row once every set is padded to the largest."""
        return self.tensor(np.flatnonzero(np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]))

    def pad(self, packed: Tensor, value: float = 0.0) -> Tensor:
        """[sets, largest size, ...]"""
        if len(self.runs) > 1:
            padded = packed.new_full((len(self) * max(self.sizes), *packed.shape[1:]), value)
            packed = padded.index_copy_(0, self.padded_rows, packed)
        return packed.unflatten(0, (len(self), -1))

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.padded_rows) if len(self.runs) > 1 else padded.flatten(0, 1)

    def split(self, packed: Tensor) -> tuple[Tensor, ...]:
        return packed.split(self.sizes)

    def sum(self, packed: Tensor) -> Tensor:
        return packed.new_zeros(len(self), *packed.shape[1:]).index_add(0, self.set_of, packed)

    def mean(self, packed: Tensor) -> Tensor:
        return self.sum(packed / self.size_of.view(-1, *[1] * (packed.dim() - 1)))

    def map_runs(self, function: Callable[..., Tensor], *packed: Tensor) -> Tensor:
        """Applies a function of dense [sets, size, ...] tensors to each run, and packs the results."""
        lengths = [run.sets * run.size for run in self.runs]
        chunks = zip(*(tensor.split(lengths) if len(lengths) > 1 else [tensor] for tensor in packed), strict=True)
        results = [
            function(*(part.unflatten(0, run) for part in parts)).flatten(0, 1)
            for run, parts in zip(self.runs, chunks, strict=True)
        ]
        return torch.cat(results) if len(results) > 1 else results[0]

    @_cached
    def by_size(self) -> "tuple[Packing, Tensor, Tensor] | None":
        """If equal sizes are scattered: the sorted packing, and the gathers to it and back."""
        if len(self.runs) == len(set(self.sizes)):
            return None
        order = np.argsort(np.repeat(self.sizes, self.sizes), kind="stable")
        return Packing(sorted(self.sizes), self.device), self.tensor(order), self.tensor(np.argsort(order))
