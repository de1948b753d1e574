"""After the "BART (seq2seq)" baseline of the Re-BART paper: BART reads the shuffled sentences, and writes them out in
order. Each sentence then goes where the written text is most like it."""

from itertools import chain, pairwise
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.method import Parts
from posdiff.core.sets import Ranked, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import Trainable
from posdiff.sequence.baselines.bart import Bart
from posdiff.sequence.baselines.config import SequenceMethodConfig
from posdiff.sequence.encoders.finetuned import fine_tuned, padded

_LEAST_OVERLAP = 0.5  # a sentence with less of itself in the written text was left out


class BartSeq2SeqConfig(SequenceMethodConfig):
    kind: Literal["bart_seq2seq"] = "bart_seq2seq"

    def model(self, parts: Parts) -> "BartSeq2Seq":
        return BartSeq2Seq(self, parts)


def matched(sentences: list[list[int]], written: list[int], orders: int) -> Solution:
    """A sentence's place is the first stretch of its length with the most of its token pairs. The rest go last."""
    starts, overlaps = [], []
    for tokens in sentences:
        bigrams = set(pairwise(tokens))
        hits = [pair in bigrams for pair in pairwise(written)] if bigrams else [token in tokens for token in written]
        width = max(len(tokens) - 1, 1)
        shares = np.correlate([*hits, *[0] * width], np.ones(width)) / width
        overlaps.append(shares.max())
        starts.append(int(shares.argmax()) if overlaps[-1] >= _LEAST_OVERLAP else len(written))
    slots = np.argsort(np.argsort(starts, kind="stable"))
    return Solution.upright(slots, np.array(overlaps), [Ranked(slots, float(sum(overlaps)))][:orders])


class BartSeq2Seq(Trainable):
    def __init__(self, config: BartSeq2SeqConfig, parts: Parts) -> None:
        super().__init__()
        self.encoder = Bart(fine_tuned(parts.encoder, config.kind), ["<s>", "</s>", "</s>"])
        self.opener, self.closer, self.end = range(self.encoder.vocabulary, self.encoder.vocabulary + 3)

    def _encode(self, batch: SetBatch) -> tuple[list[list[list[int]]], Tensor, Tensor]:
        texts = [self.encoder.token_ids(list(one.elements)) for one in batch.sets]
        return texts, *self.encoder.encode([[self.opener, *chain(*text), self.closer] for text in texts])

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        texts, memory, mask = self._encode(batch)
        orders = map(np.argsort, np.split(truth.slots.numpy(force=True), batch.packing.offsets[1:-1]))
        in_order = (chain(*(text[at] for at in order)) for text, order in zip(texts, orders, strict=True))
        rows = [[self.opener, *tokens, self.end] for tokens in in_order]  # as BART was pretrained to write
        targets = padded(rows, -1, batch.device)
        states = self.encoder.decode(F.pad(targets[:, :-1].clamp(min=0), (1, 0), value=self.closer), memory, mask)
        logits = F.linear(states.flatten(0, 1), self.encoder.table())
        return F.cross_entropy(logits.float(), targets.flatten(), ignore_index=-1) * batch.packing.total

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        """Greedy, until a text ends or is as long as its source."""
        import transformers

        texts, memory, mask = self._encode(batch)
        limits, table = [1 + sum(map(len, text)) for text in texts], self.encoder.table()
        cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())
        written, active = [[self.closer] for _ in texts], list(range(len(texts)))
        while active:
            last = batch.packing.tensor([written[index][-1:] for index in active])
            chosen = F.linear(self.encoder.decode(last, memory, mask, cache)[:, 0], table).argmax(1).tolist()
            for index, token in zip(active, chosen, strict=True):
                written[index].append(token)
            kept = [row for row, at in enumerate(active) if chosen[row] != self.end and len(written[at]) <= limits[at]]
            if len(kept) < len(active):
                active, rows = [active[row] for row in kept], batch.packing.tensor(kept, torch.long)
                memory, mask = memory[rows], mask[rows]
                cache.batch_select_indices(rows)
        return [matched(text, output[2:], orders) for text, output in zip(texts, written, strict=True)]
