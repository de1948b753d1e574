"""The only module that imports DeepSpeed.

State goes in and out as whole tensors by parameter name, whatever the ZeRO stage or the number of
ranks. DeepSpeed's own checkpoints are pickles, and tied to both.
"""

import logging
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.config.run import TrainConfig
from posdiff.core.errors import InputError
from posdiff.io.tensor_file import prefixed, under
from posdiff.nn.hardware import has_fast_bf16
from posdiff.training.cluster import Cluster
from posdiff.training.optimiser import FiniteGuard, build_optimiser, lr_factor

_MOMENTS = ("exp_avg", "exp_avg_sq")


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


def uses_bf16(config: TrainConfig, device: torch.device) -> bool:
    return config.precision == "bf16" or (config.precision == "auto" and has_fast_bf16(device))


def deepspeed_config(config: TrainConfig, device: torch.device) -> dict[str, Any]:
    if config.offload and device.type != "cuda":
        raise InputError("train.offload moves the optimiser off a GPU, and there is no GPU here")
    zero: dict[str, Any] = {"stage": config.zero, "reduce_bucket_size": 2**24, "allgather_bucket_size": 2**24}
    return {
        "train_micro_batch_size_per_gpu": 1,  # batches follow a budget; DeepSpeed only counts with this
        "gradient_accumulation_steps": config.accumulate,
        "gradient_clipping": config.clip,
        "zero_optimization": zero | ({"offload_optimizer": {"device": "cpu"}} if config.offload else {}),
        "zero_force_ds_cpu_optimizer": False,
        # Not "bf16": that would round weights and buffers too.
        "torch_autocast": {
            "enabled": uses_bf16(config, device),
            "dtype": "bfloat16",
            "lower_precision_safe_modules": [],
        },
    }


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


class Engine:
    def __init__(self, model: nn.Module, config: TrainConfig, cluster: Cluster) -> None:
        self.model, self.config, self.cluster = model.to(cluster.device).train(), config, cluster
        self.parameters: dict[str, Any] = dict(model.named_parameters())
        self.optimiser = build_optimiser(model, config)
        self.guard = FiniteGuard(self.optimiser, cluster.device)
        for module in model.modules():
            if config.zero == 3 and getattr(module, "calls_vary", False):
                _gather_as_one(module, cluster.device)
        self._engine = _deepspeed().initialize(
            model=model, optimizer=self.optimiser, config=deepspeed_config(config, cluster.device)
        )[0]
        self._engine.enable_backward_allreduce = cluster.ranks > 1 or config.zero > 0  # alone, it only copies
        if config.zero in (1, 2):
            self._allocate_moments()
        self.stepped = False
        self.averages = {name: self._local(one).clone() for name, one in self.parameters.items() if config.ema}

    def _allocate_moments(self) -> None:
        """DeepSpeed links parameters to their moments when the first group has stepped, and misses any made later."""
        for flat in (flat for group in self.optimiser.param_groups for flat in group["params"]):
            moments = {moment: torch.zeros_like(flat) for moment in _MOMENTS}
            self.optimiser.state[flat] = {"step": flat.new_zeros(()), **moments}

    def step(self, micro_batches: Sequence[tuple[Any, ...]], count: int, step: int) -> Tensor:
        """One update, on the loss summed over all ranks and divided by `count`.

        Returns this rank's part of that loss, and 1 if the step was skipped, without waiting for the device.
        """
        loss = self._update(micro_batches, count, lr_factor(step, self.config))
        if self.averages:
            decay = min(self.config.ema, (1 + step) / (10 + step))
            torch._foreach_lerp_(
                list(self.averages.values()), list(map(self._local, self.parameters.values())), 1 - decay
            )
        return torch.stack([loss.where(self.guard.bad == 0, 0.0), self.guard.bad])

    def _update(self, micro_batches: Sequence[tuple[Any, ...]], count: int, rate: float) -> Tensor:
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * rate
        self.guard.bad = total = torch.zeros((), device=self.cluster.device)
        statistics = [torch.cat([buffer.flatten() for buffer in alike]) for alike in self._buffers]
        for inputs in micro_batches:
            loss = self._engine(*inputs).float() / count
            total = total + loss.detach()
            self.guard.note(loss.detach())
            self._engine.backward(loss * self.cluster.ranks * len(micro_batches))  # it averages over both
            self._engine.step()
        if getattr(self._engine.optimizer, "overflow", False):  # ZeRO skipped it on all ranks before the guard could
            self.guard.bad = torch.ones_like(total)
        for alike, before in zip(self._buffers, statistics, strict=True):
            self._undo_if_skipped(alike, before)
        self.stepped = True
        return total

    @property
    def _buffers(self) -> list[list[Tensor]]:
        """By dtype, so that a few launches serve them all."""
        buffers = [buffer for buffer in self.model.buffers() if buffer.numel()]
        return [[one for one in buffers if one.dtype == dtype] for dtype in dict.fromkeys(x.dtype for x in buffers)]

    def _undo_if_skipped(self, buffers: list[Tensor], before: Tensor) -> None:
        kept = torch.cat([buffer.flatten() for buffer in buffers]).where(self.guard.bad == 0, before)
        parts = zip(kept.split([buffer.numel() for buffer in buffers]), buffers, strict=True)
        torch._foreach_copy_(buffers, [part.view_as(buffer) for part, buffer in parts])

    def _local(self, parameter: Any) -> Tensor:
        return parameter.ds_tensor.data if self.config.zero == 3 else parameter.data

    def _whole(self, parameter: Any, local: Tensor) -> Tensor:
        if self.config.zero != 3:
            return local
        parts = [torch.empty_like(local, device=self.cluster.device) for _ in range(self.cluster.ranks)]
        dist.all_gather(parts, local.to(self.cluster.device))
        return torch.cat(parts)[: parameter.ds_numel].view(parameter.ds_shape)

    def _share(self, parameter: Any, whole: Tensor) -> Tensor:
        if self.config.zero != 3:
            return whole
        size = parameter.ds_tensor.numel()
        return F.pad(whole.flatten(), (0, size * self.cluster.ranks - whole.numel())).split(size)[self.cluster.rank]

    def weights(self, averaged: bool) -> dict[str, Tensor]:
        """The model's state dict, the same on every rank. All ranks must call this together."""
        weights = {
            name: self._whole(one, self.averages[name] if averaged and self.averages else self._local(one))
            for name, one in self.parameters.items()
        }
        for name, buffer in self.model.state_dict().items():
            if name not in weights:
                weights[name] = buffer.clone()
                dist.broadcast(weights[name], 0)  # BatchNorm's statistics differ by rank
        return weights

    def state(self) -> dict[str, Tensor]:
        """Everything that a later step depends on. All ranks must call this together."""
        state = prefixed("weights", self.weights(averaged=False))
        if self.averages:
            state |= prefixed("averages", self.weights(averaged=True))
        if not self.stepped or not any(self.optimiser.state.values()):
            return state
        steps = next(iter(self.optimiser.state.values()))["step"]
        for name, one in self.parameters.items():
            own = self.optimiser.state.get(one, {})
            if self.config.zero:
                read = _deepspeed().utils.safe_get_full_optimizer_state
                own = {"step": steps} | {moment: read(one, moment) for moment in _MOMENTS}
            state |= prefixed(f"optimiser/{name}", own)
        return state

    def restore(self, state: Mapping[str, Tensor], micro_batches: Sequence[tuple[Any, ...]]) -> None:
        """For a model that held the state's weights when the engine was built."""
        if under("optimiser", state):
            self._update(micro_batches, 1, rate=0.0)  # moves nothing, but makes the optimiser allocate
            for name, one in self.parameters.items():
                self._restore_optimiser(one, under(f"optimiser/{name}", state))
        for name, buffer in self.model.named_buffers():
            buffer.copy_(state.get(f"weights/{name}", buffer))
        for name, average in self.averages.items():
            average.copy_(self._share(self.parameters[name], state.get(f"averages/{name}", state[f"weights/{name}"])))

    def _restore_optimiser(self, parameter: Any, saved: Mapping[str, Tensor]) -> None:
        if not self.config.zero:
            self.optimiser.state[parameter] = {
                key: value.to(parameter.device, copy=True) for key, value in saved.items()
            }
            return
        utils = _deepspeed().utils
        write = utils.safe_set_local_optimizer_state if self.config.zero == 3 else utils.safe_set_full_optimizer_state
        for moment in _MOMENTS:
            write(parameter, self._share(parameter, saved[moment]).to(self.cluster.device), moment)
        for flat in self.optimiser.state.values():
            flat["step"].copy_(saved["step"])
