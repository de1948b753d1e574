"""Sentences: a frozen language model, then trained Transformer layers, then pooling."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.method import Frozen
from posdiff.core.section import setting
from posdiff.core.sets import Ints
from posdiff.nn.batch import SetBatch
from posdiff.nn.blocks import Standardise
from posdiff.nn.encoder import Encoder, Features
from posdiff.nn.hardware import has_fast_bf16
from posdiff.nn.layer import Layer
from posdiff.nn.ragged import Packing, to_device
from posdiff.sequence.encoders.language_model import LanguageModel, PretrainedTextConfig

NEW_HEADS, NEW_MLP_WIDTH = 8, 2048


class TextConfig(PretrainedTextConfig):
    kind: Literal["text"] = "text"
    decoder: bool = setting(False, "Also run BART's decoder, as the paper does.")
    tuned_layers: int = setting(0, "How many of the model's own top layers are trained.", ge=0)
    new_layers: int = setting(0, "Fresh layers above those.", ge=0)
    joint: bool = setting(False, "Trained layers also attend across the sentences of a set.")
    pool: Literal["first", "mean", "both"] = setting("mean", "Which tokens make a sentence's vector.")
    dropout: float = setting(0.0, "In the trained layers; without any, on the output.", ge=0, lt=1)
    drafts: bool = setting(False, "Under slot diffusion, also read each step's draft as one text, in its order.")
    companion: "TextConfig | None" = setting(None, "A second `text` encoder, whose vectors are joined to these.")

    def build(self, backend: Backend) -> "TextEncoder":
        return TextEncoder(self, backend)

    def with_revisions(self) -> Self:
        return (
            super()
            .with_revisions()
            .model_copy(update={"companion": self.companion and self.companion.with_revisions()})
        )


def _firsts(tokens: Tensor, sentences: Packing) -> Tensor:
    return tokens.index_select(0, sentences.tensor(sentences.offsets[:-1]))


class TextLayer(Layer):
    """A BERT layer on packed tokens.

    When joint, each head blends attention within its sentence with attention over the whole set.
    Positions restart in every sentence, so nothing here can tell which sentence came first.
    """

    is_pretrained = True

    def __init__(self, width: int, heads: int, mlp_width: int, config: TextConfig, backend: Backend) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"'{config.model}' is {width} wide, which {heads} heads do not divide")
        self.heads, self.backend = heads, backend
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, mlp_width), nn.Linear(mlp_width, width)
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        self.reach = nn.Linear(width, heads) if config.joint else None
        if self.reach is not None:
            nn.init.zeros_(self.reach.weight)
            nn.init.zeros_(self.reach.bias)

    def forward(self, x: Tensor, sentences: Packing, sets: Packing, firsts_only: bool = False) -> Tensor:
        q, k, v = self.project(x).view(len(x), 3, self.heads, -1).unbind(1)
        attended = self.attend(q, k, v, sentences, self.backend)
        if self.reach is not None and sets is not sentences:
            attended = attended.lerp(self.attend(q, k, v, sets, self.backend), self.reach(x).sigmoid()[..., None])
        if firsts_only:
            x, attended = _firsts(x, sentences), _firsts(attended, sentences)
        x = self.attention_norm(x + self.dropout(self.merge(attended.flatten(1))))
        return self.mlp_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class TextEncoder(Encoder):
    def __init__(self, config: TextConfig, backend: Backend) -> None:
        super().__init__()
        self.config, self.backend = config, backend
        self.language_model = LanguageModel(config, config.tuned_layers, config.decoder)
        shape = self.language_model.architecture
        sizes = [(NEW_HEADS, NEW_MLP_WIDTH)] * config.new_layers
        if config.tuned_layers:
            mlp_width = getattr(shape, self.language_model.family.mlp_width)
            sizes = [(shape.num_attention_heads, mlp_width)] * config.tuned_layers + sizes
        self.layers = nn.ModuleList(TextLayer(shape.hidden_size, *size, config, backend) for size in sizes)
        self.companion = None if config.companion is None else config.companion.build(backend)
        self.width = shape.hidden_size * (2 if config.pool == "both" else 1)
        self.draft_width = self.width if config.drafts else 0
        self.standardise = nn.Identity() if sizes else Standardise(self.width)
        if self.companion is not None:
            self.width += self.companion.width

    def load_pretrained(self) -> None:
        if self.companion is not None:
            self.companion.load_pretrained()
        if self.config.tuned_layers:
            for layer, source in zip(self.layers, self.language_model.top_layers(), strict=False):
                layer.load_state_dict(layer.state_dict() | source)  # `reach` is ours alone

    @cached_property
    def _frozen(self) -> Frozen:
        if self.layers:
            return Frozen(self.language_model.key(), self.language_model.states)
        return Frozen(self.language_model.key(self.config.pool), self._pooled_states)

    def frozen(self) -> list[Frozen]:
        return [self._frozen, *([] if self.companion is None else self.companion.frozen())]

    def _pooled_states(self, sentences: Sequence[str]) -> Sequence[Tensor]:
        states = self.language_model.states(sentences)
        return self._pool(torch.cat(states).float(), Packing(map(len, states))).split(1)

    def _pool(self, tokens: Tensor, sentences: Packing) -> Tensor:
        mean, first = sentences.mean(tokens), _firsts(tokens, sentences)
        return {"mean": mean, "first": first, "both": torch.cat([mean, first], 1)}[self.config.pool]

    def forward(self, batch: SetBatch) -> Features:
        vectors = self._vectors(batch)
        return Features(vectors if self.companion is None else torch.cat([vectors, self.companion(batch).vectors], 1))

    def read_draft(self, batch: SetBatch, ranks: Sequence[Ints]) -> Tensor:
        drafts = [
            [one.elements[index] for index in rank.argsort()] for one, rank in zip(batch.sets, ranks, strict=True)
        ]
        states, lengths = self.language_model.states_in_order(drafts)
        windows, sentences = Packing(map(len, states), batch.device), Packing(lengths, batch.device)
        x = to_device(torch.cat(states), batch.device).float()
        with self._precision(batch.device):
            for layer in self.layers:
                x = layer(x, windows, windows)
        in_draft = batch.packing.start_of + batch.packing.tensor(np.concatenate(ranks))
        return self.standardise(self._pool(x.float(), sentences)).index_select(0, in_draft)

    def _vectors(self, batch: SetBatch) -> Tensor:
        states = batch.features(*self._frozen)
        x = to_device(torch.cat(states), batch.device).float()
        if not self.layers:
            return F.dropout(self.standardise(x), self.config.dropout, self.training)
        sentences = Packing(map(len, states), batch.device)
        ends = [sentences.offsets[offset] for offset in batch.packing.offsets]
        sets = Packing((end - start for start, end in pairwise(ends)), batch.device)
        firsts_only = self.config.pool == "first"  # which spares the last layer two thirds of its work
        with self._precision(batch.device):
            for layer in self.layers:
                x = layer(x, sentences, sets, firsts_only and layer is self.layers[-1])
        return x.float() if firsts_only else self._pool(x.float(), sentences)

    def _precision(self, device: torch.device) -> AbstractContextManager[object]:
        """Solving has no engine to choose a precision, and takes that of the frozen layers below."""
        fast = not self.training and has_fast_bf16(device) and self.backend != "triton"
        return torch.autocast(device.type, torch.bfloat16) if fast else nullcontext()
