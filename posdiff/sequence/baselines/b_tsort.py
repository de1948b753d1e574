"""B-TSort (Prabhumoye, Salakhutdinov and Black, 2020): BERT says which of two sentences is the earlier, and a
topological sort joins its verdicts."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.core.sets import Ints, Ranked, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.config import SequenceMethodConfig
from posdiff.sequence.decoders import judged_by_pairs
from posdiff.sequence.encoders.finetuned import fine_tuned

_DROPOUT = 0.1


class BTSortConfig(SequenceMethodConfig):
    kind: Literal["b_tsort"] = "b_tsort"
    pairs: int = setting(1, "Drawn from each text of a training batch.", gt=0)

    def model(self, parts: Parts) -> "BTSort":
        return BTSort(self, parts)


def topological_slots(arrows: NDArray[np.bool_]) -> Ints:
    """The reverse of the order in which a depth-first search finishes, passing over each arrow that closes a cycle.

    Which arrows those are follows from the numbering, which here is the shuffled input's. The authors' is the answer.
    """
    seen, finished = np.zeros(len(arrows), bool), list[int]()
    path: list[tuple[int, Iterator[int]]] = [(-1, iter(range(len(arrows))))]
    while path:
        if (node := next((one for one in path[-1][1] if not seen[one]), None)) is None:
            finished.append(path.pop()[0])
        else:
            seen[node] = True
            path.append((node, iter(np.flatnonzero(arrows[node]))))
    return np.argsort(finished[-2::-1])


class BTSort(Trainable):
    def __init__(self, config: BTSortConfig, parts: Parts) -> None:
        super().__init__()
        self.pairs = config.pairs
        self.encoder = fine_tuned(parts.encoder, config.kind).build(parts.backend)
        self.classify = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(self.encoder.width, 2))

    def _logits(self, batch: SetBatch, pairs: Ints) -> Tensor:
        """[pairs, 2]: that the first comes after the second, and before it."""
        return self.classify(self.encoder.read_pairs(batch, pairs, lambda reading: reading.pooled)).float()

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        packing = batch.packing
        start, size = (np.repeat(values, self.pairs) for values in (packing.offsets[:-1], packing.sizes))
        draws = torch.rand(2, len(size), dtype=torch.float64).numpy()
        first, ahead = (draws * [size, size - 1]).astype(int)
        pairs = start + np.stack([first, (first + 1 + ahead) % size])
        slot, other = truth.slots[packing.tensor(pairs)]
        losses = F.cross_entropy(self._logits(batch, pairs), (slot < other).long(), reduction="none")
        return (losses * packing.tensor(size * (size > 1) / self.pairs, torch.float32)).sum()

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        solutions = []
        for start, size in zip(batch.packing.offsets, batch.packing.sizes, strict=False):
            before, upper = np.zeros((size, size)), np.triu_indices(size, 1)  # of shuffled input: a random direction
            if size > 1:
                before[upper] = self._logits(batch, start + np.stack(upper)).diff()[:, 0].numpy(force=True)
            margins = before - before.T
            slots = topological_slots(margins > 0)
            score = float(margins[slots[:, None] < slots].sum())
            solutions.append(judged_by_pairs(before, [Ranked(slots, score)], orders))
        return solutions
