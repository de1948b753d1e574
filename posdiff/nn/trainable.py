"""The contract of a method that has weights."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.method import Frozen, Method, MethodConfig, Parts
from posdiff.core.sets import ElementSet
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.difference import is_difference, restored
from posdiff.nn.encoder import Encoder
from posdiff.nn.hardware import chosen_device


class Trainable(nn.Module, Method):
    """A layer's gradient stays whole until all its calls are differentiated. So if `forward` makes several `passes`
    through the layers, ZeRO 3 calls it once for each, and it returns the share of the loss that `only_pass` has.
    """

    passes = 1
    only_pass: int | None = None

    def __init__(self) -> None:
        super().__init__()
        self.logged_losses: dict[str, Tensor] = {}  # of the last `forward`

    @abstractmethod
    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        """The loss, summed over the elements. The loop divides it by their count on all ranks."""

    def logged(self, name: str, loss: Tensor) -> Tensor:
        """Returns a loss that is summed over the elements, and has training log it as `loss/NAME`."""
        self.logged_losses[name] = loss.detach()
        return loss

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
        return {name: weight.detach() for name, weight in self.named_parameters() if not weight.isnan().any()}

    def in_full(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """If they are stored as a difference, this model's own weights are spent on restoring them."""
        return restored(weights, self.pretrained_weights()) if is_difference(weights) else weights

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        state = self.state_dict()
        for name, stored in fitting(self.in_full(weights), {name: one.shape for name, one in state.items()}):
            state[name].copy_(stored)


def fitting(weights: Mapping[str, Tensor], shapes: Mapping[str, torch.Size]) -> Iterator[tuple[str, Tensor]]:
    """The weights one by one, each checked against the shape that is wanted."""
    for name in sorted({*shapes, *weights}):
        stored = list(weights[name].shape) if name in weights else "absent"
        if stored != (wanted := list(shapes[name]) if name in shapes else "absent"):
            raise InputError(
                f"the weights do not fit the config: {name} is {stored} in the file, {wanted} in the model"
            )
        yield name, weights[name]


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
