"""Re-BART (Basu Roy Chowdhury, Brahman and Chaturvedi, 2021): BART reads the sentences, each behind a marker, and
writes the markers in order. Ours can write only unused markers, so every output is an order.

    source: opener, marker 0, sentence 0, marker 1, sentence 1, ..., closer
"""

from itertools import cycle, islice
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.core.errors import InputError
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch
from posdiff.sequence.baselines.bart import Bart
from posdiff.sequence.baselines.pointer import Context, Pointer, PointerConfig
from posdiff.sequence.encoders.finetuned import fine_tuned

_LETTERS = "KQBXMFZDRHVCTJPGWLNSYEUO"  # what markers start as; in no order that BART would know


class ReBartConfig(PointerConfig):
    kind: Literal["rebart"] = "rebart"
    beam: int = setting(1, "Orders kept while decoding.", ge=1)
    markers: int = setting(40, "The most sentences in a text.", ge=2)

    def model(self, parts: Parts) -> "ReBart":
        return ReBart(self, parts)


class ReBart(Pointer):
    def __init__(self, config: ReBartConfig, parts: Parts) -> None:
        super().__init__(config)
        self.markers = config.markers
        letters = [f" {letter}" for letter in islice(cycle(_LETTERS), config.markers)]
        self.encoder = Bart(fine_tuned(parts.encoder, config.kind), ["<s>", "</s>", *letters])
        self.opener, self.closer, self.first_marker = range(self.encoder.vocabulary, self.encoder.vocabulary + 3)

    def _source(self, sentences: list[str]) -> list[int]:
        if len(sentences) > self.markers:
            raise InputError(f"a text has {len(sentences)} sentences, but method.markers is {self.markers}")
        marked = enumerate(self.encoder.token_ids(sentences), self.first_marker)
        return [self.opener, *(token for marker, ids in marked for token in (marker, *ids)), self.closer]

    def condition(self, batch: SetBatch) -> Context:
        return self.encoder.encode([self._source(list(one.elements)) for one in batch.sets])

    def scores(self, context: Context, placed: Tensor, free: Tensor) -> Tensor:
        sets, beams, steps, size = free.shape
        # Pretrained, BART's decoder starts to copy only after a closer and an opener.
        written = F.pad(self.first_marker + placed.flatten(0, 1), (2, 0), value=self.opener)
        written[:, 0] = self.closer
        memory, mask = (part.repeat_interleave(beams, 0) for part in context)
        states = self.encoder.decode(written, memory, mask)[:, -steps:].unflatten(0, (sets, beams))
        return F.linear(states, self.encoder.embed(self.first_marker + torch.arange(size, device=states.device)))
