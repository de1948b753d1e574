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
from posdiff.sequence.encoders.likeness import PicturePairs, StoryFeatures
from posdiff.sequence.encoders.lstm import LstmConfig
from posdiff.sequence.encoders.tuned import TextConfig


class StoryConfig(EncoderConfig):
    kind: Literal["story"] = "story"
    image: TimmConfig | None = setting(None, "A `timm` encoder, or null for text alone.")
    text: Annotated[TextConfig | LstmConfig, Field(discriminator="kind")] | None = setting(
        None, "A `text` or `lstm` encoder, or null for images alone."
    )
    image_scale: float = setting(
        1.0, "Below 1, the images count for less at the start. At 0, slot diffusion sees only how alike they are.", ge=0
    )
    optional: bool = setting(False, "An element may lack its image or its caption. Train on some that do.")

    reads = ("captioned image",)

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        if self.image is None and self.text is None:
            raise ValueError("a story encoder needs `image`, `text` or both")
        if self.optional and self.image and not self.image.frozen:
            raise ValueError("encoder.optional needs encoder.image.frozen")
        return self

    def build(self, backend: Backend) -> "StoryEncoder":
        return StoryEncoder(self, backend)

    def with_revisions(self) -> Self:
        return self.model_copy(
            update={name: part and part.with_revisions() for name, part in (("image", self.image), ("text", self.text))}
        )


class StoryEncoder(Encoder):
    def __init__(self, config: StoryConfig, backend: Backend) -> None:
        super().__init__()
        configs = {"image": config.image, "text": config.text}
        self.encoders = {name: part.build(backend) for name, part in configs.items() if part is not None}
        self.parts = nn.ModuleDict(self.encoders)
        self.optional, scales = config.optional, {"image": config.image_scale if config.text else 1.0, "text": 1.0}
        self.scales = {name: scales[name] for name in self.encoders if scales[name]}
        self.width = sum(self.encoders[name].width for name in self.scales)
        self.draft_width = sum(encoder.draft_width for encoder in self.encoders.values())

    def load_pretrained(self) -> None:
        for encoder in self.encoders.values():
            encoder.load_pretrained()

    def frozen(self) -> list[Frozen]:
        return [
            Frozen(frozen.key, partial(self._compute, name, frozen))
            for name, encoder in self.encoders.items()
            for frozen in encoder.frozen()
        ]

    def forward(self, batch: SetBatch) -> Features | StoryFeatures:
        parts = {name: encoder(self._only(name, batch)).vectors.float() for name, encoder in self.encoders.items()}
        vectors = torch.cat([parts[name] * scale for name, scale in self.scales.items()], 1)
        return StoryFeatures(vectors, parts["image"]) if "image" in parts else Features(vectors)

    def read_draft(self, batch: SetBatch, ranks: Sequence[Ints]) -> Tensor:
        return self.encoders["text"].read_draft(self._only("text", batch), ranks)

    def pair_term(self, backend: Backend) -> PicturePairs | None:
        return PicturePairs(self.width + self.draft_width) if "image" in self.encoders else None

    def _only(self, name: str, batch: SetBatch) -> SetBatch:
        sets = [replace(one, elements=self._part(name, one.elements)) for one in batch.sets]
        return SetBatch(sets, batch.device)

    def _compute(self, name: str, frozen: Frozen, elements: Sequence[Any]) -> Sequence[Tensor]:
        return frozen.compute(self._part(name, elements))

    def _part(self, name: str, elements: Any) -> list[Any]:
        parts = [image if name == "image" else caption and tidy(caption) for image, caption in elements]
        if not self.optional and any(part is None for part in parts):
            raise InputError(f"this model needs {'an image' if name == 'image' else 'a caption'} for every element")
        return parts if name == "image" else [caption or "" for caption in parts]
