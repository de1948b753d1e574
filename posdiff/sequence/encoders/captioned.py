"""An image encoder and a text encoder, side by side. Either may be switched off."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.method import EncoderConfig, Frozen
from posdiff.core.section import setting
from posdiff.core.sets import Ints
from posdiff.io.text import tidy
from posdiff.nn.backbones import TimmConfig
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Encoder, Features
from posdiff.sequence.encoders.lstm import LstmConfig
from posdiff.sequence.encoders.tuned import TextConfig


class StoryConfig(EncoderConfig):
    kind: Literal["story"] = "story"
    image: TimmConfig | None = setting(None, "A `timm` encoder, or null for text alone.")
    text: Annotated[TextConfig | LstmConfig, Field(discriminator="kind")] | None = setting(
        None, "A `text` or `lstm` encoder, or null for images alone."
    )
    image_scale: float = setting(1.0, "Below 1, the images count for less at the start.", gt=0)

    reads = ("captioned image",)

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        if self.image is None and self.text is None:
            raise ValueError("a story encoder needs `image`, `text` or both")
        return self

    def build(self, backend: Backend) -> "StoryEncoder":
        return StoryEncoder(self, backend)

    def with_revisions(self) -> Self:
        return self.model_copy(
            update={name: part and part.with_revisions() for name, part in (("image", self.image), ("text", self.text))}
        )


def _part(name: str, elements: Any) -> list[Any]:
    parts = [image if name == "image" else caption and tidy(caption) for image, caption in elements]
    if any(part is None for part in parts):
        raise InputError(f"this model needs {'an image' if name == 'image' else 'a caption'} for every element")
    return parts


def _only(name: str, batch: SetBatch) -> SetBatch:
    return SetBatch([replace(one, elements=_part(name, one.elements)) for one in batch.sets], batch.device)


def _compute_part(name: str, frozen: Frozen, elements: Sequence[Any]) -> Sequence[Tensor]:
    return frozen.compute(_part(name, elements))


class StoryEncoder(Encoder):
    def __init__(self, config: StoryConfig, backend: Backend) -> None:
        super().__init__()
        configs = {"image": config.image, "text": config.text}
        self.encoders = {name: part.build(backend) for name, part in configs.items() if part is not None}
        self.parts = nn.ModuleDict(self.encoders)
        self.scales = {"image": config.image_scale if config.text else 1.0, "text": 1.0}
        self.width = sum(encoder.width for encoder in self.encoders.values())
        self.draft_width = sum(encoder.draft_width for encoder in self.encoders.values())

    def load_pretrained(self) -> None:
        for encoder in self.encoders.values():
            encoder.load_pretrained()

    def frozen(self) -> list[Frozen]:
        return [
            Frozen(frozen.key, partial(_compute_part, name, frozen))
            for name, encoder in self.encoders.items()
            for frozen in encoder.frozen()
        ]

    def forward(self, batch: SetBatch) -> Features:
        parts = [
            encoder(_only(name, batch)).vectors.float() * self.scales[name] for name, encoder in self.encoders.items()
        ]
        return Features(torch.cat(parts, 1))

    def read_draft(self, batch: SetBatch, ranks: Sequence[Ints]) -> Tensor:
        return self.encoders["text"].read_draft(_only("text", batch), ranks)
