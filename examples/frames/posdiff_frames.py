"""Orders video frames. Each sample of the shards is a clip, stored as an animated GIF."""

import io
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image, ImageSequence
from torch import nn

from posdiff.extend import Encoder, EncoderConfig, Features, Record, SequenceTask, SetBatch

SIDE = 16


class FramesTask(SequenceTask):
    kind: Literal["frames"] = "frames"

    def elements(self, record: Record) -> list[Image.Image]:
        return [frame.copy() for frame in ImageSequence.Iterator(Image.open(io.BytesIO(record["gif"])))]

    def normalise(self, element: Image.Image, index: int) -> Image.Image:
        return element.convert("L").resize((SIDE, SIDE))


class FramesEncoder(Encoder):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, width), nn.GELU())

    def forward(self, batch: SetBatch) -> Features:
        frames = torch.from_numpy(np.stack(batch.elements())).to(batch.device)
        return Features(self.layers(frames / 255))


class FramesEncoderConfig(EncoderConfig):
    kind: Literal["frames"] = "frames"
    width: int = 64

    def build(self, backend: Any) -> FramesEncoder:
        return FramesEncoder(self.width)
