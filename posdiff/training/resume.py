"""Checkpoints: one file each, written atomically, rotated, and checked against the run that opens them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from posdiff.config.loading import checked, differences
from posdiff.config.model import ModelConfig
from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.core.section import Section
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.stream import Cursor
from posdiff.io.tensor_file import DamagedFile, read_tensors, write_tensors
from posdiff.training.loader import lanes_per_rank

_KIND = "posdiff checkpoint"
_LOGS = re.compile(r"log|.*\.(log|out|err)|.*log.*\.txt")  # that a shell or SLURM opens before we start
_SHAPING: tuple[str, ...] = ("seed", "init", "data.budget", "data.sets", "data.shuffle", "data.image_key")
_SHAPING += tuple(
    f"train.{key}" for key in ("lr", "encoder_lr", "weight_decay", "warmup", "decay", "clip", "accumulate", "ema")
)


class Progress(Section):
    """All resumable state that is not a tensor."""

    step: int = 0
    lanes: list[list[tuple[int, Cursor]]]  # by rank
    data: str  # a digest of the training shards
    samples: int = 0
    bad_samples: int = 0
    skipped_steps: int = 0
    loss_window: tuple[float, float] = (0.0, 0.0)  # loss and skipped steps since the last logged row
    logged: int = 0  # the step of that row
    validated: int = 0  # the last step whose validation is complete

    @classmethod
    def fresh(cls, config: RunConfig, ranks: int, data: str, epoch: int = 0) -> "Progress":
        each = lanes_per_rank(config)
        return cls(
            lanes=[[(rank * each + at, Cursor(epoch)) for at in range(each)] for rank in range(ranks)], data=data
        )


class Checkpoint(NamedTuple):
    config: RunConfig
    progress: Progress
    state: Mapping[str, Tensor]


def checkpoint_paths(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-*.safetensors"), reverse=True)


def is_resumable(folder: RunFolder) -> bool:
    """Refuses a folder in which a run would overwrite what is not its own."""
    if checkpoint_paths(folder.resume):
        return True
    if folder.model.exists():
        raise InputError(
            f"{folder.path} holds a model but no checkpoint; choose another out=, or use init={folder.path}"
        )
    if folder.path.is_dir() and not (folder.resume.is_dir() and folder.lock.exists()):  # killed before its first save
        others = sorted(path.name for path in folder.path.iterdir() if not _LOGS.fullmatch(path.name))
        if others:
            raise InputError(f"{folder.path} is not a run, and already holds {others[0]}; choose another out=")
    return False


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    fields: dict[str, Any] = {
        name: getattr(checkpoint, name).model_dump(mode="json") for name in ("config", "progress")
    }
    write_tensors(folder / f"step-{checkpoint.progress.step:09d}.safetensors", _KIND, checkpoint.state, fields)
    for path in checkpoint_paths(folder)[checkpoint.config.train.keep_checkpoints :]:
        path.unlink()


def read_checkpoint(path: Path) -> Checkpoint:
    state, fields = read_tensors(path, _KIND)
    return Checkpoint(checked(RunConfig, fields["config"]), Progress.model_validate(fields["progress"]), state)


def newest_sound(folder: Path) -> Path | None:
    """Damaged newer ones are set aside, or rotation would count them and delete sound ones."""
    damaged: list[tuple[Path, DamagedFile]] = []
    for path in checkpoint_paths(folder):
        try:
            read_tensors(path, _KIND)
        except DamagedFile as error:
            damaged.append((path, error))
            continue
        for bad, reason in damaged:
            log.warning(f"{reason}; falling back to {path.name}")
            bad.replace(bad.with_suffix(".damaged"))
        return path
    if damaged:
        raise InputError(f"every checkpoint in {folder} is damaged: {damaged[0][1]}")
    return None


def continued(checkpoint: Checkpoint, config: RunConfig, ranks: int, data: str) -> Progress:
    """The progress to go on from. Says what differs, and refuses what would make another model."""
    progress, old = checkpoint.progress, checkpoint.config
    changes = differences(old.model_dump(mode="json"), config.model_dump(mode="json"))
    changes = [change for change in changes if ".revision: None ->" not in change]  # it began unpinned
    fixed = (*ModelConfig.model_fields, "train.optimiser")
    free = ("rerank", *(f"method.{name}:" for name in config.method.solving))
    if refused := [change for change in changes if change.startswith(fixed) and not change.startswith(free)]:
        raise InputError(
            f"{config.out} holds a run with another model ({'; '.join(refused)}). "
            f"Choose another out=, with init={config.out} to start from its weights."
        )
    unmet = [change for change in changes if change.partition(":")[0] in _SHAPING]
    unmet += ["other training data"] * (data != progress.data)
    if unmet and progress.step >= config.train.steps:
        raise InputError(
            f"{config.out} holds a finished run, so this would train nothing ({'; '.join(unmet)}). "
            "Choose another out=; a sweep can write 'out=runs/${seed}'."
        )
    for change in changes:
        log.warning(f"changed since the checkpoint: {change}")
    before = {"ranks": len(progress.lanes), "workers": lanes_per_rank(old), "data": progress.data}
    now = {"ranks": ranks, "workers": lanes_per_rank(config), "data": data}
    before, now = (
        side | {"seed": run.seed, "shuffle": run.data.shuffle} for side, run in ((before, old), (now, config))
    )
    if before == now:
        return progress
    log.warning(
        f"{'; '.join(differences(before, now))}. Weights, optimiser and step are kept, but the data starts a new "
        "epoch, so this will not match an unbroken run bit for bit. data.budget is per rank."
    )
    epoch = 1 + max(cursor.epoch for lanes in progress.lanes for _, cursor in lanes)
    return progress.model_copy(update={"lanes": Progress.fresh(config, ranks, data, epoch).lanes, "data": data})
