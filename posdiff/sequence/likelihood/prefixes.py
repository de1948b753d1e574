"""The likelihood of many texts that begin alike, reading each shared beginning once.

A tree of them is packed into one row with no padding. A mask lets each token see only its line of descent, in that row
or in the cached keys and values, and positions count along that line.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from posdiff.io.console import log
from posdiff.nn.ragged import to_device

_TOKENS_PER_PASS = 512
_TOLERANCE = 0.02  # of a log-likelihood
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")  # as the families of models name it


@dataclass(eq=False)
class Prefix:
    """Its last token is fed only with a child, so no logits are kept. Its keys and values last as long as it does."""

    added: list[int]  # the tokens after its parent's
    parent: "Prefix | None" = None
    added_log_likelihood: float = 0.0  # once it is read
    cached: Tensor | None = None  # [layers, 2, heads, added tokens, size]

    @cached_property
    def tokens(self) -> list[int]:
        return self.parent.tokens + self.added if self.parent else self.added

    @property
    def log_likelihood(self) -> float:
        return sum(one.added_log_likelihood for one in self.lineage())

    def lineage(self) -> Iterator["Prefix"]:
        """Itself and its ancestors but the root, which is given and not read."""
        prefix = self
        while prefix.parent:
            yield prefix
            prefix = prefix.parent


class Reader:
    def __init__(self, network: Any, dtype: torch.dtype = torch.float32) -> None:
        self.network = network
        self._shares_prefixes = self._can_share_prefixes()  # before rounding could hide the answer
        for weight in network.parameters():  # but not the buffers, which hold the rotary frequencies
            weight.data = weight.data.to(dtype)

    @torch.no_grad()
    def read(self, prefixes: Sequence[Prefix]) -> None:
        """Each one's parent is a root, has been read, or comes before it."""
        if not self._shares_prefixes:
            for prefix in prefixes:
                prefix.added_log_likelihood = self._read_whole(prefix)
            return
        # Passes are of like size, as a short one takes nearly as long to fetch the weights.
        ends = np.cumsum([len(prefix.added) for prefix in prefixes])
        passes = (ends - 1) * math.ceil(ends[-1] / _TOKENS_PER_PASS) // ends[-1]
        for number in np.unique(passes):
            self._read_packed(list(compress(prefixes, passes == number)))

    def _read_whole(self, prefix: Prefix) -> float:
        text, added = to_device(prefix.tokens, self.network.device), len(prefix.added)
        logits = self.network(text[None, :-1], use_cache=False).logits[0].float()
        return -F.cross_entropy(logits[-added:], text[-added:], reduction="sum").item()

    def _read_packed(self, prefixes: Sequence[Prefix]) -> None:
        from transformers import DynamicCache

        device, dtype = self.network.device, self.network.dtype
        past = {one: one.cached for prefix in prefixes for one in prefix.lineage() if one.cached is not None}
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(torch.cat([*past.values()], 3) if past else []):
            cache.update(keys[None], values[None], layer)

        sees = to_device(_sees(prefixes, list(past)), device)
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill(~sees, torch.finfo(dtype).min)
        rows = [
            (one.tokens[at - 1], one.tokens[at], at - 1)
            for one in prefixes
            for at in range(len(one.tokens) - len(one.added), len(one.tokens))
        ]
        fed, wanted, positions = to_device(rows, device).T.contiguous()
        inputs = {"attention_mask": mask[None, None], "position_ids": positions[None], self._cache_argument: cache}
        logits = self.network(fed[None], use_cache=True, **inputs).logits[0].float()

        lengths = [len(one.added) for one in prefixes]
        losses = F.cross_entropy(logits, wanted, reduction="none").numpy(force=True)
        totals = np.add.reduceat(losses.astype(np.float64), [0, *accumulate(lengths[:-1])])
        new = [torch.cat([part[:, :, -len(fed) :] for part in (layer.keys, layer.values)]) for layer in cache.layers]
        for prefix, total, cached in zip(prefixes, totals.tolist(), torch.stack(new).split(lengths, 3), strict=True):
            prefix.added_log_likelihood, prefix.cached = -total, cached.clone()

    @cached_property
    def _cache_argument(self) -> str:
        return "cache" if "cache" in inspect.signature(self.network.forward).parameters else "past_key_values"

    @torch.no_grad()
    def _can_share_prefixes(self) -> bool:
        """Recurrent models, and those that find positions for themselves, cannot read packed branches.

        Nor can one with a sliding window, which it counts along the row and not by position.
        """
        root = Prefix([1])
        first, stranger = Prefix([2, 3, 4], root), Prefix([5, 6], root)
        second = Prefix([7, 8, 9], first)
        third = Prefix([6, 5, 2], second)
        try:
            self._read_packed([first, stranger, second])  # the second must look past the stranger
            self._read_packed([third])  # and the third into the cache
            agrees = abs(third.log_likelihood - self._read_whole(Prefix(third.tokens[1:], root))) < _TOLERANCE
        except (TypeError, ValueError, AttributeError, IndexError, RuntimeError):
            agrees = False
        agrees = agrees and not any(getattr(self.network.config, name, None) for name in _WINDOWS)
        if not agrees:
            log.warning(
                f"a {self.network.config.model_type} cannot share prefixes, so ordering is several times slower"
            )
        return agrees


def _sees(fed: Sequence[Prefix], past: Sequence[Prefix]) -> NDArray[np.bool_]:
    """[fed tokens, past and fed tokens]: those of its own line of descent, up to itself."""
    known = [*past, *fed]
    descends = np.array([[one in lineage for one in known] for lineage in (set(one.lineage()) for one in fed)])
    lengths = [len(one.added) for one in known]
    return np.tril(descends.repeat(lengths[len(past) :], 0).repeat(lengths, 1), sum(lengths[: len(past)]))
