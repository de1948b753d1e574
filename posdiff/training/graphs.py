"""CUDA graphs in training. A module lists in `replayable` the methods that depend on nothing but their arguments and
its weights. Each is recorded, forward and backward, once for every shape that it meets: so its caller rounds shapes.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.utils._pytree import tree_flatten, tree_unflatten

from posdiff.nn.hardware import full_precision
from posdiff.nn.replay import Recorder, warn_of_no_graph

_MOST_SHAPES = 32  # of a method; each keeps its inputs and outputs
_TOLERANCE = 0.02  # of a norm: atomic additions have no fixed order, and bf16 rounds what follows them

Work = Callable[[Sequence[Tensor]], list[Tensor]]


def use_graphs(model: nn.Module) -> None:
    for module in model.modules():
        for name in getattr(module, "replayable", ()):
            setattr(module, name, _Method(module, getattr(module, name)))


class _Bound(nn.Module):
    """A method as a module, for `functional_call`."""

    def __init__(self, module: nn.Module, method: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.forward = module, method


class _Memory:
    """Activations stay in a pool from forward to backward, so calls that overlap need one each. All shapes share it."""

    def __init__(self, device: torch.device) -> None:
        self.recorder, self.graphs = Recorder(device), dict[Hashable, "_Graphs"]()
        self.user: Callable[[], object] = lambda: None  # the autograd node that has yet to run


class _Graphs:
    """Of one shape. `work` takes the inputs and then the weights."""

    def __init__(
        self, work: Work, inputs: Sequence[Tensor], weights: Sequence[Tensor], flat: Tensor, memory: _Memory
    ) -> None:
        self.memory, self.flat = memory, flat
        self.inputs = [one.detach().clone().requires_grad_(one.requires_grad) for one in inputs]
        # Detached, so that nothing recorded meets the gradient hooks of DeepSpeed.
        self.leaves = [*self.inputs, *(one.detach().requires_grad_() for one in weights)]
        with memory.recorder.on_stream():
            expected = work(self.leaves)
            self.upstream = [torch.ones_like(one) for one in expected if one.requires_grad]
            self._differentiate(expected)
            expected = [one.detach() for one in (*expected, self.flat.clone())]
        self.forward, self.outputs = memory.recorder.record(lambda: work(self.leaves))
        self.backward, self.d_inputs = memory.recorder.record(lambda: self._differentiate(self.outputs))
        self.forward.replay()
        found = [one.detach().clone() for one in self.outputs]
        self.backward.replay()
        for ours, theirs in zip([*found, self.flat], expected, strict=True):
            if (ours - theirs).float().norm().nan_to_num(torch.inf) > _TOLERANCE * theirs.float().norm():
                raise RuntimeError("a replay disagrees with the work that it recorded")

    def _differentiate(self, outputs: Sequence[Tensor]) -> list[Tensor | None]:
        """Returns the inputs' gradients, and puts the weights' end to end in `flat`."""
        outputs, leaves = ([one for one in some if one.requires_grad] for some in (outputs, self.leaves))
        with full_precision(self.flat.device):  # as any backward pass is, though this one runs within a forward pass
            gradients = torch.autograd.grad(outputs, leaves, self.upstream, allow_unused=True)
        found = dict(zip(leaves, gradients, strict=True))
        weights = self.leaves[len(self.inputs) :]
        self.shapes = [None if found[one] is None else one.shape for one in weights]
        used = [found[one].flatten() for one in weights if found[one] is not None]
        torch.cat(used, out=self.flat[: sum(map(len, used))])
        return [found.get(one) for one in self.inputs]

    def weight_gradients(self) -> list[Tensor | None]:
        sizes = [0 if shape is None else shape.numel() for shape in self.shapes]
        parts = zip(self.flat[: sum(sizes)].clone().split(sizes), self.shapes, strict=True)
        return [None if shape is None else part.view(shape) for part, shape in parts]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphs: _Graphs, *leaves: Tensor) -> tuple[Tensor, ...]:
        for target, source in zip(graphs.inputs, leaves, strict=False):
            target.detach().copy_(source)
        graphs.forward.replay()
        ctx.graphs, graphs.memory.user = graphs, weakref.ref(ctx)
        outputs = [one.detach().clone() for one in graphs.outputs]
        ctx.mark_non_differentiable(*(a for a, b in zip(outputs, graphs.outputs, strict=True) if not b.requires_grad))
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        graphs: _Graphs = ctx.graphs
        given = (one for one, output in zip(upstream, graphs.outputs, strict=True) if output.requires_grad)
        for target, source in zip(graphs.upstream, given, strict=True):
            target.zero_() if source is None else target.copy_(source)
        graphs.backward.replay()
        graphs.memory.user = lambda: None
        return None, *(None if one is None else one.clone() for one in graphs.d_inputs), *graphs.weight_gradients()


class _Method:
    def __init__(self, module: nn.Module, method: Callable[..., Any]) -> None:
        self.method, self.bound, self.has_failed = method, _Bound(module, method), False
        self.weights = {name: one for name, one in self.bound.named_parameters() if one.requires_grad}
        self.memories: list[_Memory] = []
        self.layouts: dict[Hashable, Any] = {}  # of the results, by shape
        self.flat = next(module.parameters()).new_zeros(sum(one.numel() for one in self.weights.values()))

    def __call__(self, *arguments: Any) -> Any:
        leaves, layout = tree_flatten(arguments)
        is_plain = all(isinstance(one, Tensor | int | float | None) for one in leaves)
        if self.has_failed or not is_plain or not torch.is_grad_enabled():
            return self.method(*arguments)
        inputs, weights = [one for one in leaves if isinstance(one, Tensor)], list(self.weights.values())
        shape = (
            *((one.shape, one.dtype, one.requires_grad) if isinstance(one, Tensor) else one for one in leaves),
            *(one.data_ptr() for one in weights),
        )
        if shape not in self.layouts and len(self.layouts) >= _MOST_SHAPES:
            return self.method(*arguments)
        if all(memory.user() for memory in self.memories):
            self.memories.append(_Memory(self.flat.device))
        memory = next(one for one in self.memories if not one.user())

        def work(tensors: Sequence[Tensor]) -> list[Tensor]:
            given = iter(tensors)
            held = tree_unflatten([next(given) if isinstance(one, Tensor) else one for one in leaves], layout)
            # Autocast's cache would leave the casts of the weights out of the graph.
            with torch.autocast("cuda", torch.bfloat16, torch.is_autocast_enabled("cuda"), cache_enabled=False):
                result = torch.func.functional_call(self.bound, dict(zip(self.weights, given, strict=True)), held)
            outputs, self.layouts[shape] = tree_flatten(result)
            return outputs

        if shape not in memory.graphs:
            try:
                memory.graphs[shape] = _Graphs(work, inputs, weights, self.flat, memory)
            except RuntimeError as error:
                self.has_failed, self.memories = True, []
                warn_of_no_graph(error)
                return self.method(*arguments)
        return tree_unflatten(_Replay.apply(memory.graphs[shape], *inputs, *weights), self.layouts[shape])
