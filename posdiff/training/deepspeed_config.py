"""DeepSpeed's settings: those that follow from `train`, defaults that a user's JSON may change, and that JSON."""

from functools import reduce
from pathlib import Path
from typing import Any

import torch

from posdiff.config.loading import flattened
from posdiff.config.run import TrainConfig
from posdiff.core.errors import InputError
from posdiff.io.text import parse_json, read_text
from posdiff.nn.hardware import has_fast_bf16

BUCKET = 2**24  # values that are sent, or stepped, at a time

_DEFAULTS = {
    "zero_optimization.reduce_bucket_size": BUCKET,
    "zero_optimization.allgather_bucket_size": BUCKET,
    "zero_optimization.sub_group_size": BUCKET,
    # Left to itself, ZeRO 3 keeps up to a billion parameters gathered.
    "zero_optimization.stage3_prefetch_bucket_size": BUCKET,
    "zero_optimization.stage3_max_live_parameters": 2 * BUCKET,
    "zero_optimization.stage3_max_reuse_distance": 0,
    "timers.throughput.enabled": False,  # it waits for the GPU twice a step
    "zero_force_ds_cpu_optimizer": False,
    "zero_allow_untested_optimizer": True,
    "torch_autocast.dtype": "bfloat16",
    "torch_autocast.lower_precision_safe_modules": [],
}
# What a user's JSON may not change, and the key of ours that does.
_OURS = {
    "train_batch_size": "train.global_budget",
    "train_micro_batch_size_per_gpu": "data.budget",
    "gradient_accumulation_steps": "train.accumulate",
    "gradient_clipping": "train.clip",
    "optimizer": "train.optimiser",
    "scheduler": "train.decay",
    "activation_checkpointing": "train.activation_checkpointing",
    **dict.fromkeys(("fp16.enabled", "bf16.enabled", "amp.enabled", "torch_autocast"), "train.precision"),
    "zero_optimization.offload_optimizer.device": "train.offload",
    # These lay the parameters out in other ways.
    **{
        f"zero_optimization.{key}": "train.zero"
        for key in ("stage", "offload_param.device", "zero_hpz_partition_size", "mics_shard_size")
    },
}


def uses_bf16(config: TrainConfig, device: torch.device) -> bool:
    return config.precision == "bf16" or (config.precision == "auto" and has_fast_bf16(device))


def deepspeed_config(config: TrainConfig, device: torch.device, micro_batches: int) -> dict[str, Any]:
    settings = _DEFAULTS | {
        "train_micro_batch_size_per_gpu": 1,  # batches follow a budget; DeepSpeed only counts with this
        "gradient_accumulation_steps": micro_batches,
        "gradient_clipping": config.clip,
        "zero_optimization.stage": config.zero,
        "zero_optimization.offload_optimizer.device": "cpu" if config.offload else "none",
        "torch_autocast.enabled": uses_bf16(config, device),  # not "bf16": that would round weights and buffers too
    }
    if config.deepspeed:
        settings |= _of_the_user(Path(config.deepspeed).expanduser(), settings)
    if not config.zero:
        settings["gradient_clipping"] = 0  # the engine clips, in a few launches and not two a tensor
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        if config.offload or "offload_optimizer" not in sections:
            reduce(lambda within, section: within.setdefault(section, {}), sections, tree)[name] = value
    return tree


def _of_the_user(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """A value of "auto", as Hugging Face's examples have, leaves it to us."""
    if not isinstance(tree := parse_json(read_text(path), str(path)), dict):
        raise InputError(f"{path} must hold a JSON object")
    given = {key: value for key, value in flattened(tree).items() if value != "auto"}
    conflicts = [
        f"{key} is set by {ours}"
        for key, value in given.items()
        for section, ours in _OURS.items()
        if f"{key}.".startswith(f"{section}.") and value != settings.get(key, "none" if "device" in key else False)
    ]
    if conflicts:
        raise InputError(f"{path} (train.deepspeed) conflicts with the config: {'; '.join(conflicts)}")
    return given
