"""After TGCM (Oh, Seo, Shin, Jo and Lee, 2019): an attention pointer that knows the topics of each sentence, of the
text, and of the part that it has placed.

Topics have LDA's likelihood, p(word) = sum over k of mixture(k) p(word | k), but train with the rest. A mixture is the
softmax of the mean evidence of its words.
"""

import re
import zlib
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.blocks import SetTransformer
from posdiff.sequence.baselines.pointer import Context, Pointer, PointerConfig, picked

_HEADS = 8
_WORD = re.compile(r"[^\W\d]{4,}")  # shorter ones seldom have a topic
_VOCABULARY = 2**13  # words are hashed into this many


class TgcmConfig(PointerConfig):
    kind: Literal["tgcm"] = "tgcm"
    width: int = setting(512, "Of the Transformer and the pointer.", gt=0, multiple_of=_HEADS)
    layers: int = setting(2, "Of the Transformer.", ge=1)
    topics: int = setting(100, "Learned topic vectors.", ge=1)
    dropout: float = setting(0.1, "In the Transformer.", ge=0, lt=1)

    reads = ("text",)

    def model(self, parts: Parts) -> "Tgcm":
        return Tgcm(self, parts)


def _word_shares(batch: SetBatch) -> Tensor:
    """[sentences, vocabulary]"""
    counts = np.zeros((batch.packing.total, _VOCABULARY), np.float32)
    for row, sentence in zip(counts, batch.elements(), strict=True):
        np.add.at(row, [zlib.crc32(word.encode()) % _VOCABULARY for word in _WORD.findall(sentence.lower())], 1)
    return batch.packing.tensor(counts / counts.sum(1, keepdims=True).clip(min=1))


class Attention(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.query = nn.LayerNorm(width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))

    def forward(self, x: Tensor, memory: Tensor | None = None, allowed: Tensor | None = None) -> Tensor:
        """Over `memory`, or else over the steps so far."""
        normed = self.norm(x)
        parts = self.query(normed), *self.key_value(normed if memory is None else memory).chunk(2, 2)
        q, k, v = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, allowed, is_causal=memory is None)
        return x + self.merge(attended.transpose(1, 2).flatten(2))


class DecoderLayer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.back, self.across = Attention(width, dropout), Attention(width, dropout)
        widened = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU()
        self.mlp = nn.Sequential(*widened, nn.Linear(2 * width, width), nn.Dropout(dropout))

    def forward(self, x: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        """`x` is [sets, beams, steps, width]."""
        rows = self.back(x.flatten(0, 1)).view(len(x), -1, x.shape[3])
        rows = self.across(rows, memory, present[:, None, None])
        return (rows + self.mlp(rows)).view(x.shape)


class Tgcm(Pointer):
    def __init__(self, config: TgcmConfig, parts: Parts) -> None:
        super().__init__(config)
        width, topics = config.width, config.topics
        self.encoder = parts.encoder.build(parts.backend)
        self.evidence, self.word_logits = nn.Linear(_VOCABULARY, topics, bias=False), nn.Embedding(topics, _VOCABULARY)
        nn.init.normal_(self.evidence.weight)
        self.embed = nn.Linear(self.encoder.width + 2 * topics, width)
        self.together = SetTransformer(width, config.layers, parts.backend, config.dropout, _HEADS)
        self.step_in = nn.Linear(width + topics, width)  # its bias is the start symbol
        self.layers = nn.ModuleList(DecoderLayer(width, config.dropout) for _ in range(config.layers))
        self.query, self.key = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width)), nn.Linear(width, width)

    def condition(self, batch: SetBatch) -> Context:
        packing, shares = batch.packing, _word_shares(batch)
        evidence = self.evidence(shares).float()
        mixtures = [evidence.softmax(1), packing.mean(evidence).softmax(1).index_select(0, packing.set_of)]
        memory = self.together(self.embed(torch.cat([self.encoder(batch).vectors, *mixtures], 1)).float(), packing)
        present = evidence.new_ones(packing.total, dtype=torch.bool)
        return tuple(map(packing.pad, (memory, present, evidence, shares)))

    def scores(self, context: Context, placed: Tensor, free: Tensor) -> Tensor:
        memory, present, evidence, _ = context
        counts = torch.arange(1, placed.shape[2] + 1, device=placed.device)[:, None]
        so_far = (picked(evidence, placed).cumsum(2) / counts).softmax(3)
        x = self.step_in(F.pad(torch.cat([picked(memory, placed), so_far], 3), (0, 0, 1, 0))).float()
        for layer in self.layers:
            x = layer(x, memory, present)
        return self.query(x[:, :, -free.shape[2] :]) @ self.key(memory).mT[:, None] / x.shape[3] ** 0.5

    def extra_loss(self, context: Context, batch: SetBatch, truth: Truth) -> Tensor:
        evidence, shares = map(batch.packing.unpad, context[2:])
        words = self.word_logits(torch.arange(evidence.shape[1], device=batch.device)).softmax(1)
        return -(shares * (evidence.softmax(1) @ words).float().log()).sum()
