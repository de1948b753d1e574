"""The likelihood of many texts that begin alike, reading each shared beginning once.

Branches are packed into one row with no padding. A mask lets each token see only its own branch and the cached keys and
values of its ancestors, and positions count along that line of descent.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.io.console import log
from posdiff.nn.ragged import to_device
from posdiff.sequence.encoders.language_model import quiet_transformers

_TOKENS_PER_PASS = 512
_TOLERANCE = 0.02  # of a log-likelihood


@dataclass(eq=False)
class Prefix:
    """Its last token is fed only with a branch, so no logits are kept. Its keys and values last as long as it does."""

    tokens: list[int]  # from the very start
    log_likelihood: float = 0.0
    parent: "Prefix | None" = None
    cached: Tensor | None = None  # [layers, 2, heads, own tokens, size]

    def lineage(self) -> Iterator["Prefix"]:
        prefix = self
        while prefix.parent:
            yield prefix
            prefix = prefix.parent


class Branch(NamedTuple):
    prefix: Prefix
    tokens: list[int]

    @property
    def fed(self) -> list[int]:
        return [self.prefix.tokens[-1], *self.tokens[:-1]]

    def grown(self, log_likelihood: float, cached: Tensor | None = None) -> Prefix:
        prefix = self.prefix
        return Prefix(prefix.tokens + self.tokens, prefix.log_likelihood + log_likelihood, prefix, cached)


class Reader:
    def __init__(self, network: Any) -> None:
        self.network = network

    @torch.no_grad()
    def extend(self, branches: Sequence[Branch]) -> list[Prefix]:
        if not self._shares_prefixes:
            return list(map(self.read_whole, branches))
        passes: list[list[Branch]] = [[]]
        for branch in branches:
            if passes[-1] and sum(len(one.tokens) for one in (*passes[-1], branch)) > _TOKENS_PER_PASS:
                passes.append([])
            passes[-1].append(branch)
        return [prefix for own in passes for prefix in self._read_packed(own)]

    def read_whole(self, branch: Branch) -> Prefix:
        text = to_device(branch.prefix.tokens + branch.tokens, self.network.device)
        logits, own = self.network(text[None, :-1], use_cache=False).logits[0].float(), len(branch.tokens)
        return branch.grown(-F.cross_entropy(logits[-own:], text[-own:], reduction="sum").item())

    def _read_packed(self, branches: Sequence[Branch]) -> list[Prefix]:
        device, lengths = self.network.device, [len(branch.tokens) for branch in branches]
        ancestors = list(dict.fromkeys(one for branch in branches for one in branch.prefix.lineage()))
        cache = quiet_transformers().DynamicCache()
        past = [one.cached for one in ancestors if one.cached is not None]
        for layer, (keys, values) in enumerate(torch.cat(past, 3) if past else []):
            cache.update(keys[None], values[None], layer)

        lineages = [set(branch.prefix.lineage()) for branch in branches]
        descends = np.array([[one in lineage for one in ancestors] for lineage in lineages], bool)
        branch_of = np.repeat(np.arange(len(branches)), lengths)
        sees_past = descends[branch_of].repeat([one.shape[3] for one in past], 1)
        sees = to_device(np.hstack([sees_past, np.tril(branch_of[:, None] == branch_of)]), device)
        dtype = self.network.dtype
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill(~sees, torch.finfo(dtype).min)
        rows = [
            (fed, wanted, len(branch.prefix.tokens) - 1 + offset)
            for branch in branches
            for offset, (fed, wanted) in enumerate(zip(branch.fed, branch.tokens, strict=True))
        ]
        fed, wanted, positions = to_device(rows, device).T.contiguous()
        inputs = {"attention_mask": mask[None, None], "position_ids": positions[None], self._cache_argument: cache}
        logits = self.network(fed[None], use_cache=True, **inputs).logits[0].float()

        losses = F.cross_entropy(logits, wanted, reduction="none").numpy(force=True)
        totals = np.add.reduceat(losses.astype(np.float64), [0, *accumulate(lengths[:-1])])
        new = [torch.cat([own[:, :, -len(fed) :] for own in (layer.keys, layer.values)]) for layer in cache.layers]
        parts = zip(branches, totals.tolist(), torch.stack(new).split(lengths, 3), strict=True)
        return [branch.grown(-total, cached.clone()) for branch, total, cached in parts]

    @cached_property
    def _cache_argument(self) -> str:
        return "cache" if "cache" in inspect.signature(self.network.forward).parameters else "past_key_values"

    @cached_property
    def _shares_prefixes(self) -> bool:
        """Recurrent models, and those that find positions for themselves, cannot read packed branches."""
        root = Prefix([1])
        try:
            firsts = self._read_packed([Branch(root, [2, 3, 4]), Branch(root, [5, 6])])
            seconds = [Branch(first, [7, 8, 9]) for first in firsts]
            pairs = zip(self._read_packed(seconds), map(self.read_whole, seconds), strict=True)
            agrees = all(abs(ours.log_likelihood - plain.log_likelihood) < _TOLERANCE for ours, plain in pairs)
        except (TypeError, ValueError, AttributeError, IndexError, RuntimeError):
            agrees = False
        if not agrees:
            log.warning(
                f"a {self.network.config.model_type} cannot share prefixes, so ordering is several times slower"
            )
        return agrees
