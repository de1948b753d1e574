"""The contract of a method that has weights."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from posdiff.core.difference import is_difference, restored
from posdiff.core.errors import InputError
from posdiff.core.method import Frozen, Method, MethodConfig, Parts
from posdiff.core.sets import ElementSet
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.encoder import Encoder
from posdiff.nn.hardware import chosen_device


class Trainable(nn.Module, Method):
    @abstractmethod
    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        """The loss, summed over the elements. The loop divides it by their count on all ranks."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def pack(self, sets: Sequence[ElementSet]) -> SetBatch:
        return SetBatch(sets, self.device)

    def frozen(self) -> list[Frozen]:
        return [part for child in self.children() if isinstance(child, Encoder) for part in child.frozen()]

    def load_pretrained(self) -> None:
        child: Any
        for child in self.children():
            if hasattr(child, "load_pretrained"):
                child.load_pretrained()

    def pretrained_weights(self) -> dict[str, Tensor]:
        """Those that `load_pretrained` sets. The others are left as NaN."""
        for parameter in self.parameters():
            parameter.detach().fill_(torch.nan)
        self.load_pretrained()
        return {name: own.detach() for name, own in self.named_parameters() if not own.isnan().any()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        if is_difference(weights):
            weights = restored(weights, self.pretrained_weights())
        own = self.state_dict()
        for name in sorted(own.keys() | weights.keys()):
            stored, wanted = (list(side[name].shape) if name in side else "absent" for side in (weights, own))
            if stored != wanted:
                raise InputError(
                    f"the weights do not fit the config: {name} is {stored} in the file, {wanted} in the model"
                )
        self.load_state_dict(weights)


class TrainableConfig(MethodConfig):
    trainable = True

    @abstractmethod
    def build(self, parts: Parts) -> Trainable: ...

    def restore(self, parts: Parts, weights: Mapping[str, Tensor], device: torch.device | str | None) -> Trainable:
        chosen = chosen_device(device)
        with torch.random.fork_rng(devices=[]):
            model = self.build(parts)
        model.load_weights(weights)
        return model.to(chosen).eval()
