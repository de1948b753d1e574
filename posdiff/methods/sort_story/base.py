"""What Sort Story's trained models have in common."""

from abc import abstractmethod

from pydantic import Field
from torch import nn

from posdiff import ops
from posdiff.denoiser.base import DenoiserConfig
from posdiff.encoders.base import Encoder
from posdiff.errors import InputError
from posdiff.methods.base import MethodConfig, Trainable


class SortStoryConfig(MethodConfig):
    width: int = Field(256, gt=0)
    dropout: float = Field(0.3, ge=0, lt=1)

    def build(self, encoder: Encoder, denoiser: DenoiserConfig | None, dims: int, backend: ops.Backend) -> Trainable:
        if dims != 1 or denoiser is not None:
            raise InputError(f"the method '{self.kind}' orders sequences, and takes no `denoiser` section")
        return self.model(encoder)

    @abstractmethod
    def model(self, encoder: Encoder) -> Trainable: ...

    def mlp(self, inputs: int, outputs: int) -> nn.Module:
        hidden = (nn.Linear(inputs, self.width), nn.ReLU(), nn.Dropout(self.dropout))
        return nn.Sequential(nn.Dropout(self.dropout), *hidden, nn.Linear(self.width, outputs))
