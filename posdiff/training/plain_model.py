"""A copy of the model without DeepSpeed's hooks, under which ranks with unequal work would hang.

It borrows its weights. Under ZeRO 3 each layer has them only while it runs: the ranks tell each other which layers
they want, and one that has finished goes on serving the others.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from posdiff.config.model import ModelConfig
from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.io import pulse
from posdiff.nn.layer import layers_of, on_each_new_layer
from posdiff.training.cluster import Cluster
from posdiff.training.fragments import Fragments, gathered
from posdiff.training.stopping import StopRequest

T = TypeVar("T")


class _ToldToStop(BaseException):
    """Raised on all ranks at once."""


def _release(module: nn.Module, *_: Any) -> None:
    for parameter in module.parameters():
        parameter.data = parameter.new_empty(0)


class PlainModel:
    def __init__(self, config: ModelConfig, run: RunConfig, cluster: Cluster, stop: StopRequest) -> None:
        self.config, self.cluster, self.stop, self.weights = config, cluster, stop, dict[str, Any]()
        with torch.random.fork_rng(devices=[]), on_each_new_layer(_release):
            self.model = cluster.on_all(lambda: config.build(run.backend))
        self.model.to(cluster.device).eval().requires_grad_(False)
        self.tensors = self.model.state_dict(keep_vars=True)
        self.strides = {name: one.stride() for name, one in self.tensors.items() if not one.is_contiguous()}
        _release(self.model)
        layers = layers_of(self.model) if run.train.zero == 3 else {}
        self.by_layer = [[f"{prefix}.{name}" for name in layer.state_dict()] for prefix, layer in layers.items()]
        for index, layer in enumerate(layers.values()):
            layer.has_its_weights = False
            layer.register_forward_pre_hook(partial(self._before_layer, index))
            layer.register_forward_hook(_release)

    def run(self, weights: Fragments, work: Callable[[], T]) -> T | None:
        """This rank's result; or None on every rank, if any was told to stop. All ranks must call this together."""
        self.weights = dict(weights)
        self._borrow(sorted(set(weights).difference(*self.by_layer)), keep=True)
        try:
            result = self.cluster.on_all(
                lambda: self._in_step(work) if self.by_layer else self.stop.unless_stopped(work)
            )
        finally:
            self.weights = {}
            _release(self.model)
        return None if self.cluster.sum([result is None])[0] else result

    def _in_step(self, work: Callable[[], T]) -> T | None:
        with suppress(_ToldToStop):
            try:
                result = work()
            except InputError:
                self._serve_the_others()
                raise
            self._serve_the_others()
            return result
        return None

    def _serve_the_others(self) -> None:
        while self._exchange(None):
            pass

    def _before_layer(self, index: int, *_: Any) -> None:
        self._exchange(index)

    def _exchange(self, wanted: int | None) -> bool:
        """Whether any rank still wants a layer."""
        *counts, stops = self.cluster.sum(
            [*(at == wanted for at in range(len(self.by_layer))), self.stop.signal_number]
        )
        if stops:
            raise _ToldToStop
        for index in (index for index, count in enumerate(counts) if count):
            self._borrow(self.by_layer[index], keep=index == wanted)
        pulse.beat()
        return any(counts)

    def _borrow(self, names: list[str], keep: bool) -> None:
        wholes = gathered([self.weights[name] for name in names], self.cluster.device)
        for name, whole in zip(names, wholes, strict=True) if keep else ():
            if name in self.strides:  # channels last
                whole = whole.new_empty_strided(whole.shape, self.strides[name]).copy_(whole)
            self.tensors[name].data = whole
