"""posdiff plan: what a run will take, from a model on torch's meta device, which has shapes and no values."""

import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from posdiff.config.run import RunConfig
from posdiff.core.sets import Example
from posdiff.io.records import sample_readers
from posdiff.nn.batch import collate
from posdiff.nn.flops import TrainingFlops
from posdiff.nn.hardware import default_device
from posdiff.nn.layer import layers_of
from posdiff.nn.trainable import Trainable
from posdiff.training import preparation
from posdiff.training.deepspeed_config import BUCKET, deepspeed_config, uses_bf16
from posdiff.training.muon import is_orthogonalised
from posdiff.training.streams import micro_batches_per_rank, micro_budget, stream_count

_FLOAT = 4  # bytes
_RUNTIME = 1.0e9  # bytes of a process that has loaded torch and DeepSpeed
_BF16_ACTIVATIONS = 0.65  # of those in fp32: norms and the head stay as they are
_ACTIVATION_PEAK = 1.25  # of what the backward pass keeps, with its temporaries
_SHARDS_TRIED = 8
_TRACED_BATCHES = 3


class Cost(NamedTuple):
    """Of a micro-batch."""

    flops: float
    activations: float  # bytes that the backward pass keeps, in fp32
    is_traced: bool  # or only estimated from the parameters


def plan(config: RunConfig, ranks: int, peak_flops: float, utilisation: float) -> dict[str, Any]:
    deepspeed_config(config.train, default_device(), 1)
    with torch.device("meta"):
        model = config.build("torch")
    preparation.check_layers(config, model)
    sources = preparation.open_sources(config)
    for source in filter(None, sources):
        for shard in source.shards[:: -(-len(source.shards) // _SHARDS_TRIED)]:
            for read in sample_readers(shard, range(1)) if shard.samples else ():
                read()
    began = time.perf_counter()
    sampled = preparation.sample_batches(config, sources.train, preparation.SAMPLES_TO_ESTIMATE_BY)
    loading_seconds = (time.perf_counter() - began) / len(sampled)

    per_step = preparation.samples_per_step(config, ranks, sampled)
    train, micro_batches = (
        preparation.with_steps(config, sources.train, per_step).train,
        stream_count(config, ranks) * config.train.accumulate,
    )
    costs = [_cost(config, model, batch.examples) for batch in sampled[:_TRACED_BATCHES]]
    flops = fmean(cost.flops for cost in costs)
    seconds = flops / (peak_flops * utilisation)  # of a micro-batch
    activations = max(cost.activations for cost in costs) * _ACTIVATION_PEAK
    activations *= _BF16_ACTIVATIONS if uses_bf16(train, default_device()) else 1
    memory = {stage: round(_memory(config, model, ranks, stage) + activations) for stage in range(4)}
    return {
        "parameters": sum(one.numel() for one in model.parameters()),
        "ranks": ranks,
        "zero": train.zero,
        "steps": train.steps,
        "micro_batches_per_step": micro_batches,
        "micro_batches_per_rank": micro_batches_per_rank(config, ranks),
        "flops_per_step": flops * micro_batches,
        "flops_are_traced": costs[0].is_traced,
        "memory_per_rank": memory[train.zero],
        "memory_per_rank_by_zero_stage": memory,
        "activation_bytes": round(activations),
        "checkpoint_bytes": round(_FLOAT * _state_values(config, model)),
        "samples": len(sources.train),
        "epochs": train.steps * per_step / len(sources.train),
        "workers_needed": math.ceil(loading_seconds / seconds),
        "peak_flops": peak_flops,
        "utilisation": utilisation,
        "hours": train.steps * micro_batches_per_rank(config, ranks) * seconds / 3600,
    }


def _cost(config: RunConfig, model: Trainable, examples: Sequence[Example]) -> Cost:
    """A forward pass is traced, unless it needs values: a frozen network's, or those that it reads on the host."""
    if not model.frozen():
        try:
            return _traced(config, model, examples)
        except (RuntimeError, NotImplementedError):
            pass
    linear, tokens = [one for one in model.modules() if isinstance(one, nn.Linear)], micro_budget(config)
    activations = _FLOAT * tokens * sum(one.in_features + one.out_features for one in linear)
    return Cost(6 * tokens * sum(one.numel() for one in model.parameters()), activations, is_traced=False)


def _traced(config: RunConfig, model: Trainable, examples: Sequence[Example]) -> Cost:
    """With activation checkpointing, only the largest layer's are ever held beside the layers' inputs."""
    weights = {one.untyped_storage()._cdata for one in model.parameters()}
    kept: dict[int, Tensor] = {}  # by storage
    marks: list[tuple[int, int]] = []  # on entering and leaving each layer: the bytes kept, and those of its input

    def keep(tensor: Tensor) -> Tensor:
        if (storage := tensor.untyped_storage()._cdata) not in weights:
            kept[storage] = tensor
        return tensor

    def size() -> int:
        return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())

    def mark(_layer: nn.Module, inputs: Any, *_: Any) -> None:
        marks.append((size(), inputs[0].nbytes))

    layers = layers_of(model).values() if config.train.activation_checkpointing else []
    hooks = [add(mark) for layer in layers for add in (layer.register_forward_pre_hook, layer.register_forward_hook)]
    with TrainingFlops() as flops, torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(*collate(examples, "meta"))
    for hook in hooks:
        hook.remove()
    freed = [after - before - given for (before, given), (after, _) in zip(marks[::2], marks[1::2], strict=True)]
    return Cost(flops.total, size() - sum(freed) + max(freed, default=0), is_traced=True)


def _state_values(config: RunConfig, model: Trainable) -> float:
    """Weights, their average, and the optimiser's moments. Adafactor's are too few to count."""

    def moments(parameter: Tensor) -> int:
        return {"adamw": 2, "muon": 1 if is_orthogonalised(parameter.shape) else 2}.get(config.train.optimiser, 0)

    return sum(one.numel() * (1 + bool(config.train.ema) + moments(one)) for one in model.parameters())


def _memory(config: RunConfig, model: Trainable, ranks: int, stage: int) -> float:
    """Bytes, without activations. Each rank also holds a copy of its share of the state, while that is written.

    ZeRO keeps master weights beside the working ones. Stages 1 and 2 gather a whole model for validation.
    """
    weights, state = sum(one.numel() for one in model.parameters()), _state_values(config, model)
    in_layers = sum(one.numel() for layer in layers_of(model).values() for one in layer.parameters())
    in_transit = min(weights, BUCKET)
    values = {
        0: state + weights + (ranks > 1) * in_transit,
        1: 2 * weights + (state + 2 * weights) / ranks + 2 * in_transit,
        2: 2 * weights + (state + weights) / ranks + 2 * in_transit,
        3: (weights - in_layers) + (state + 2 * weights) / ranks + 6 * in_transit,
    }[stage]
    return _RUNTIME + _FLOAT * (values + state / ranks)
