"""What the trained models of Sort Story (Agrawal, Chandrasekaran, Batra, Parikh and Bansal, 2016) share."""

from abc import abstractmethod

from pydantic import Field
from torch import nn

from posdiff.core.errors import InputError
from posdiff.core.method import Parts
from posdiff.nn.encoder import Encoder
from posdiff.nn.trainable import Trainable, TrainableConfig


class SortStoryConfig(TrainableConfig):
    width: int = Field(256, gt=0)
    dropout: float = Field(0.3, ge=0, lt=1)

    sections = ("encoder",)

    def build(self, parts: Parts) -> Trainable:
        if parts.task.dims != 1:
            raise InputError(f"the method '{self.kind}' orders sequences, not grids")
        return self.model(parts.encoder.build(parts.backend))

    @abstractmethod
    def model(self, encoder: Encoder) -> Trainable: ...

    def mlp(self, inputs: int, outputs: int) -> nn.Module:
        hidden = (nn.Linear(inputs, self.width), nn.ReLU(), nn.Dropout(self.dropout))
        return nn.Sequential(nn.Dropout(self.dropout), *hidden, nn.Linear(self.width, outputs))
