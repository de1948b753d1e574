"""What the configs of all baselines for sequences share."""

from abc import abstractmethod

from posdiff.core.errors import InputError
from posdiff.core.method import Parts
from posdiff.nn.trainable import Trainable, TrainableConfig


class SequenceMethodConfig(TrainableConfig):
    sections = ("encoder",)

    def build(self, parts: Parts) -> Trainable:
        if parts.task.dims != 1:
            raise InputError(f"the method '{self.kind}' orders sequences, not grids")
        return self.model(parts)

    @abstractmethod
    def model(self, parts: Parts) -> Trainable: ...
