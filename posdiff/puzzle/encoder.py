"""A piece as slot diffusion reads it: its borders, and the whole of it at a small size.

A piece's vector has a quarter for each side, read with that side facing right. So turning a piece only rolls it.
"""

from typing import Literal, Self

import torch
from torch import nn

from posdiff.core.backend import Backend
from posdiff.core.method import EncoderConfig
from posdiff.core.section import setting
from posdiff.nn.backbones import resized
from posdiff.nn.batch import SetBatch
from posdiff.puzzle import backbone as pretrained
from posdiff.puzzle.seams.borders import BorderConfig, SideEncoder
from posdiff.puzzle.seams.candidates import SideFeatures

_USUAL_WIDTH = 128
_MID_GREY, _CONTRAST = 115, 64  # in levels of 255


class PieceConfig(EncoderConfig):
    kind: Literal["piece"] = "piece"
    width: int | None = setting(None, "By default that of slot diffusion's network.", gt=0, multiple_of=16)
    patch: int = setting(8, "Each piece is read whole at patch x patch px.", ge=1)
    border: BorderConfig = setting(
        BorderConfig(), "A `border` encoder. Its two widths are those at a `width` of 128, and grow with that."
    )
    backbone: pretrained.BackboneConfig | None = setting(None, "A frozen vision Transformer, for wide gaps.")

    reads = ("piece",)

    def for_width(self, width: int) -> Self:
        return self.model_copy(update={"width": self.width or width})

    def with_revisions(self) -> Self:
        return self.model_copy(update={"backbone": self.backbone and self.backbone.with_revisions()})

    def build(self, backend: Backend) -> "PieceEncoder":
        return PieceEncoder(self, backend)


class PieceEncoder(SideEncoder):
    def __init__(self, config: PieceConfig, backend: Backend) -> None:
        super().__init__()
        width, self.patch = config.width or _USUAL_WIDTH, config.patch
        widths = {
            key: -(-getattr(config.border, key) * width // _USUAL_WIDTH) for key in ("fine_width", "coarse_width")
        }
        self.border = config.border.model_copy(update=widths).build(backend)
        self.content = nn.Sequential(nn.Linear(3 * config.patch**2, width), nn.GELU(), nn.Linear(width, width // 4))
        self.backbone = None if config.backbone is None else pretrained.Backbone(config.backbone)
        self.width = self.border.width + width + (0 if self.backbone is None else 4 * pretrained.SIDE_WIDTH)

    def forward(self, batch: SetBatch) -> SideFeatures:
        summaries, query, key, gain, bias = self.border(batch)
        patches = (resized([one.elements for one in batch.sets], self.patch, batch.device) - _MID_GREY) / _CONTRAST
        facing_right = torch.stack([patches.rot90(side, (2, 3)).flatten(1) for side in range(4)], 1)
        sides = [summaries.unflatten(1, (4, -1)), self.content(facing_right)]
        if self.backbone is not None:
            summary, far_query, far_key = self.backbone(batch)
            # Codes side by side add their squared errors.
            sides, query, key = [*sides, summary], torch.cat([query, far_query], 2), torch.cat([key, far_key], 2)
        return SideFeatures(torch.cat(sides, 2).flatten(1), query, key, gain, bias)
