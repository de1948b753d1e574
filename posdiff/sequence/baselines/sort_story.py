"""What the trained models of Sort Story (Agrawal, Chandrasekaran, Batra, Parikh and Bansal, 2016) share."""

from torch import nn

from posdiff.core.section import setting
from posdiff.sequence.baselines.config import SequenceMethodConfig


class SortStoryConfig(SequenceMethodConfig):
    width: int = setting(256, "Of the hidden layer.", gt=0)
    dropout: float = setting(0.3, "In the head.", ge=0, lt=1)

    def mlp(self, inputs: int, outputs: int) -> nn.Module:
        hidden = (nn.Linear(inputs, self.width), nn.ReLU(), nn.Dropout(self.dropout))
        return nn.Sequential(nn.Dropout(self.dropout), *hidden, nn.Linear(self.width, outputs))
