"""The only module that imports DeepSpeed. Whatever the ZeRO stage, state goes in and out as fragments, by name."""

import logging
import os
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.config.run import TrainConfig
from posdiff.core.errors import InputError, first_line
from posdiff.io import pulse
from posdiff.io.tensor_file import prefixed, under
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.layer import Layer, layers_of, on_each_new_layer
from posdiff.nn.trainable import Trainable
from posdiff.training.cluster import Cluster
from posdiff.training.deepspeed_config import deepspeed_config
from posdiff.training.fragments import Fragment, even_share, fragments_of
from posdiff.training.graphs import use_graphs
from posdiff.training.optimiser import OverFragments, build_optimiser, lr_factor, parameter_groups


@cache
def _deepspeed() -> Any:
    if not torch.cuda.is_available():
        os.environ.setdefault("DS_ACCELERATOR", "cpu")
    logging.getLogger("DeepSpeed").addFilter(lambda record: record.levelno >= logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            import deepspeed
    except ImportError as error:
        raise InputError(f"training needs DeepSpeed, which runs on Linux: {error}") from error
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # it would compile for minutes
    return deepspeed


def check_settings(config: TrainConfig, device: torch.device) -> None:
    if config.offload and device.type != "cuda":
        raise InputError("train.offload moves the optimiser off a GPU, and there is no GPU here")
    settings = deepspeed_config(config, device, 1)
    if config.deepspeed:
        try:
            _deepspeed().DeepSpeedConfig(settings)
        except (ValueError, AssertionError, TypeError) as error:
            cause = " ".join(str(error).split("\n")[:3]) or first_line(error)
            raise InputError(f"DeepSpeed refuses {config.deepspeed} (train.deepspeed): {cause}") from error


@contextmanager
def _linear_restored() -> Iterator[None]:
    """ZeRO 3 replaces F.linear for the whole process, with one that lets go of its weights. Only a step needs that."""
    linear = F.linear
    try:
        yield
    finally:
        F.linear = linear


def sharding_new_layers(config: TrainConfig) -> AbstractContextManager[None]:
    """Under ZeRO 3. Each is first initialised whole, so the weights are the same on any number of ranks."""

    def shard(layer: Layer) -> None:
        if config.zero == 3 and not layer.is_pretrained:
            with _linear_restored():
                _deepspeed().zero.Init(module=layer, dtype=torch.float32)
            pulse.beat()

    return on_each_new_layer(shard)


def _gather_as_one(encoder: Any, device: torch.device) -> None:
    """ZeRO 3 gathers at every call of a layer, so ranks that made different calls would lose step."""
    _deepspeed().utils.set_z3_leaf_modules(encoder, [type(encoder)])
    encode = encoder.forward

    # It lets go of the weights once the inputs have their gradient: at once, if no input needs one.
    def forward(batch: Any, zero: Tensor) -> Any:
        features = encode(batch)
        return features._replace(vectors=features.vectors + zero)

    encoder.forward = forward
    encoder.register_forward_pre_hook(lambda _, inputs: (*inputs, torch.zeros((), device=device, requires_grad=True)))


def _prepare_modules(model: nn.Module, config: TrainConfig, device: torch.device) -> None:
    for layer in layers_of(model).values():
        if config.compile:
            layer.use_compiler()
        if config.activation_checkpointing:
            layer.recompute_in_backward()
    for module in model.modules():
        if config.zero == 3 and getattr(module, "calls_vary", False):
            _gather_as_one(module, device)
    # A graph cannot gather weights, nor save the random state as recomputing does.
    if device.type == "cuda" and config.graphs and config.zero < 3 and not config.activation_checkpointing:
        use_graphs(model)


class MicroBatch(NamedTuple):
    batch: SetBatch
    truth: Truth
    seed: int | None = None  # of its noise and dropout. Without one they go on from the last micro-batch's.
    counts: bool = True  # if not, it only keeps this rank in step with those that have one more


class Engine:
    def __init__(self, model: Trainable, config: TrainConfig, cluster: Cluster, micro_batches: int) -> None:
        self.model, self.config, self.cluster = model.to(cluster.device).train(), config, cluster
        self.forward_seconds = 0.0  # in all, on the host
        _prepare_modules(model, config, cluster.device)
        self._trained: dict[str, Any] = {name: one for name, one in model.named_parameters() if one.requires_grad}
        self._passes: Sequence[int | None] = range(model.passes) if config.zero == 3 else [None]
        settings = deepspeed_config(config, cluster.device, micro_batches * len(self._passes))
        self.master = (self._start_sharded if config.zero else self._start_whole)(settings)
        self._engine.enable_backward_allreduce = cluster.ranks > 1 or config.zero > 0  # alone, it only copies
        self.averages = {
            name: one.holding(one.values.detach().clone()) for name, one in self.master.items() if config.ema
        }

    def _start_whole(self, settings: dict[str, Any]) -> dict[str, Fragment]:
        master = {name: Fragment(one, one.shape) for name, one in self._trained.items()}
        self.optimiser = build_optimiser(master, self.config, self.cluster.device)
        self.optimiser.register_step_pre_hook(self._clip_or_skip)
        self._engine = _deepspeed().initialize(model=self.model, optimizer=self.optimiser, config=settings)[0]
        return master

    @_linear_restored()
    def _start_sharded(self, settings: dict[str, Any]) -> dict[str, Fragment]:
        """ZeRO keeps this rank's part of the weights in flat buffers. The optimiser gets views of those."""
        shapes = {name: getattr(one, "ds_shape", one.shape) for name, one in self._trained.items()}
        groups = list(parameter_groups(shapes, self.config).values())
        outer = OverFragments([[self._trained[name] for name in names] for names in groups])
        self._engine = _deepspeed().initialize(model=self.model, optimizer=outer, config=settings)[0]
        zero, master = self._engine.optimizer, {}
        for group, name in ((group, name) for group, names in enumerate(groups) for name in names):
            if self.config.zero == 3:
                buffer, offset, size = zero.grad_position[zero.get_param_id(self._trained[name])]
                flat = zero.fp32_partitioned_groups_flat[buffer]
                master[name] = even_share(flat.detach()[offset : offset + size], shapes[name], self.cluster.rank)
            else:
                flat, offset, size, start = zero.single_partition_of_fp32_groups[group], 0, 0, 0
                if held := self._trained[name]._hp_mapping:
                    offset, size = held.hp_fragment_address.start, held.hp_fragment_address.numel
                    start = held.lp_fragment_address.start
                master[name] = Fragment(flat.detach()[offset : offset + size], shapes[name], start)
            outer.within[flat].append((master[name].values, offset))
        self.optimiser = outer.inner = build_optimiser(master, self.config, self.cluster.device)
        return master

    def _clip_or_skip(self, optimiser: Any, *_: Any) -> None:
        """Without ZeRO, which does both itself. The host never has to look: `found_inf` is how torch's scaler skips."""
        parameters = [one for one in self._trained.values() if one.grad is not None]
        self._norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters])
        optimiser.found_inf = (~self._norm.isfinite()).float()
        if self.config.clip:
            nn.utils.clip_grads_with_norm_(parameters, self.config.clip, self._norm)

    def step(self, micro_batches: Sequence[MicroBatch], count: int, step: int) -> dict[str, Tensor]:
        """One update, on the loss summed over all ranks and divided by `count`. No rank makes it if any met a NaN.

        Returns this rank's part of each figure to log, without waiting for the device.
        """
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * lr_factor(step, self.config)
        statistics, figures = self._statistics(), defaultdict[str, Any](float)
        for micro_batch, only_pass in product(micro_batches, self._passes):
            self.model.only_pass = only_pass
            with nullcontext() if only_pass == self._passes[-1] else self._repeatable():
                losses = self._forward_and_backward(micro_batch, count, len(micro_batches) * len(self._passes))
            for name, loss in losses.items():
                figures[name] = figures[name] + loss
        self.model.only_pass = None
        if self.config.zero:
            norm = torch.inf if self._engine.optimizer.overflow else self._engine.get_global_grad_norm()
            self._norm = torch.as_tensor(norm, dtype=torch.float32, device=self.cluster.device)
        is_taken = self._norm.isfinite()
        self._restore_unless(is_taken, statistics)
        if self.averages:
            averages, weights = (
                [side[name].values.detach() for name in self.master] for side in (self.averages, self.master)
            )
            torch._foreach_lerp_(averages, weights, 1 - min(self.config.ema, (1 + step) / (10 + step)))
        if self.cluster.is_leader:
            figures["gradient_norm"] = self._norm
        taken = {name: value.where(is_taken, 0.0) for name, value in figures.items()}
        return taken | ({"skipped": (~is_taken).float()} if self.cluster.is_leader else {})

    @_linear_restored()
    def _forward_and_backward(self, micro_batch: MicroBatch, count: int, micro_batches: int) -> dict[str, Tensor]:
        batch, truth, seed, counts = micro_batch
        if self.config.zero == 3:
            F.linear = _deepspeed().runtime.zero.linear.zero3_linear_wrap
        if seed is not None:
            torch.manual_seed(seed)
        began, statistics = time.perf_counter(), [] if counts else self._statistics()
        loss = self._engine(batch, truth).float() / count
        self.forward_seconds += time.perf_counter() - began
        # DeepSpeed averages over ranks and micro-batches. A loss that is not finite must reach every rank's gradient.
        self._engine.backward(loss * (counts * self.cluster.ranks * micro_batches + 0 * loss.detach()))
        self._engine.step()
        pulse.beat()
        if not counts:
            self._restore_unless(torch.zeros((), dtype=torch.bool, device=self.cluster.device), statistics)
            return {}
        return {"loss": loss.detach()} | {
            f"loss/{name}": one.float() / count for name, one in self.model.logged_losses.items()
        }

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        """The next pass of this micro-batch meets the same noise and running statistics."""
        device, statistics = self.cluster.device, self._statistics()
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            yield
        self._restore_unless(torch.zeros((), dtype=torch.bool, device=device), statistics)

    def _statistics(self) -> list[tuple[list[Tensor], Tensor]]:
        """The buffers, with a copy. By dtype, so that a few launches serve them all."""
        buffers = [buffer for buffer in self.model.buffers() if buffer.numel()]
        groups = [[one for one in buffers if one.dtype == dtype] for dtype in dict.fromkeys(x.dtype for x in buffers)]
        return [(alike, torch.cat([buffer.flatten() for buffer in alike])) for alike in groups]

    def _restore_unless(self, keep: Tensor, statistics: list[tuple[list[Tensor], Tensor]]) -> None:
        for buffers, before in statistics:
            kept = torch.cat([buffer.flatten() for buffer in buffers]).where(keep, before)
            parts = zip(kept.split([buffer.numel() for buffer in buffers]), buffers, strict=True)
            torch._foreach_copy_(buffers, [part.view_as(buffer) for part, buffer in parts])

    def weights(self, averaged: bool) -> dict[str, Fragment]:
        """The model's state dict, until the next step. All ranks must call this together."""
        source = self.averages if averaged and self.averages else self.master
        trained = {self._trained[name]: one.holding(one.values.detach()) for name, one in source.items()}
        tensors, weights = self.model.state_dict(keep_vars=True), fragments_of(self.model, self.cluster.rank)
        for name, tensor in tensors.items():
            if tensor in trained:
                weights[name] = trained[tensor]
            elif not isinstance(tensor, nn.Parameter):
                weights[name] = Fragment.whole(tensor.clone())
                dist.broadcast(weights[name].values, 0)  # BatchNorm's statistics differ by rank
        return weights

    def state(self) -> dict[str, Fragment]:
        """This rank's part of all that a later step depends on. No two ranks have the same values."""
        shared = prefixed("weights", self.weights(averaged=False)) | prefixed("averages", self.averages)
        state = {}
        for name, weight in self.master.items():
            for key, tensor in self.optimiser.state.get(weight.values, {}).items():
                if weight.start is None:
                    shared[f"optimiser/{name}/{key}"] = Fragment.whole(tensor)
                elif key != "step":
                    state[f"optimiser/{name}/{key}"] = weight.holding(tensor)
                elif weight.start == 0 and len(weight.values):
                    state[f"optimiser/{name}/{key}"] = Fragment.whole(tensor)
        turns = enumerate(sorted(shared.items()), -self.cluster.rank)
        return state | {
            name: one for turn, (name, one) in turns if one.start is not None or not turn % self.cluster.ranks
        }

    def room_for(self, shapes: Mapping[str, torch.Size]) -> dict[str, Fragment]:
        """Where a checkpoint's averages and optimiser state are to be read into. Its weights are the model's."""
        room = {name: one for name, one in prefixed("averages", self.averages).items() if name in shapes}
        for path, shape in under("optimiser", shapes).items():
            name, key = path.rsplit("/", 1)
            weight = self.master[name]
            if weight.start is None or key == "step":
                fragment = Fragment.whole(weight.values.new_zeros(shape))
            else:
                fragment = weight.holding(torch.zeros_like(weight.values))
            room[f"optimiser/{path}"], self.optimiser.state[weight.values][key] = fragment, fragment.values
        return room
