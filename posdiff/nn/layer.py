"""The repeated unit of a large network."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from posdiff.nn import ops


class Layer(nn.Module):
    """Training shards, recomputes and compiles a network by these.

    Its weights are used only within its `forward`, whose first argument is the tensor that it transforms.
    """

    is_pretrained: ClassVar[bool] = False  # then it stays whole until its weights have been loaded
    has_its_weights = True  # or gathers them for each call, which a CUDA graph cannot

    def __init__(self) -> None:
        super().__init__()
        self.attend = ops.attend

    def use_compiler(self) -> None:
        """Attention stays outside, as it depends on the sizes of the sets. The rest sees only a count of rows."""
        self.attend = torch.compiler.disable(ops.attend)
        self.forward = torch.compile(self.forward, dynamic=True)

    def recompute_in_backward(self) -> None:
        self.forward = partial(checkpoint, self.forward, use_reentrant=False)


def layers_of(model: nn.Module) -> dict[str, Layer]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Layer)}


@contextmanager
def on_each_new_layer(action: Callable[[Layer], object]) -> Iterator[None]:
    """Acts as soon as a layer joins its network, so that no more than one need ever be whole."""

    def hook(_parent: nn.Module, _name: str, child: nn.Module) -> None:
        if isinstance(child, Layer):
            action(child)

    with nn.modules.module.register_module_module_registration_hook(hook):
        yield
