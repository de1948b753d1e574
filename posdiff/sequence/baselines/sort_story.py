"""What the trained models of Sort Story (Agrawal, Chandrasekaran, Batra, Parikh and Bansal, 2016) share."""

from pydantic import Field
from torch import nn

from posdiff.sequence.baselines.config import SequenceMethodConfig


class SortStoryConfig(SequenceMethodConfig):
    width: int = Field(256, gt=0)
    dropout: float = Field(0.3, ge=0, lt=1)

    def mlp(self, inputs: int, outputs: int) -> nn.Module:
        hidden = (nn.Linear(inputs, self.width), nn.ReLU(), nn.Dropout(self.dropout))
        return nn.Sequential(nn.Dropout(self.dropout), *hidden, nn.Linear(self.width, outputs))
