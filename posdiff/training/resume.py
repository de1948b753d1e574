"""Where a run has got to, and whether a config may go on from there."""

import re

from pydantic import Field

from posdiff.config.loading import checked, differences
from posdiff.config.model import ModelConfig
from posdiff.config.run import RunConfig
from posdiff.config.upgrade import upgrade_progress
from posdiff.core.errors import InputError
from posdiff.core.section import Section
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.training.checkpoint import Checkpoint, checkpoint_paths
from posdiff.training.streams import Stream, fresh_streams

_LOGS = re.compile(r"log|.*\.(log|out|err)|.*log.*\.txt")  # that a shell or SLURM opens before we start
_SHAPING = (
    "seed", "init", "init_only", *(f"data.{key}" for key in ("budget", "sets", "shuffle", "image_key", "weights")),
    *(f"train.{key}" for key in ("lr", "encoder_lr", "lr_width", "betas", "weight_decay", "clip", "ema")),
    *(f"train.{key}" for key in ("warmup", "warmup_steps", "decay", "decay_share", "final_lr_share")),
    "train.accumulate", "train.global_budget",
)  # fmt: skip


class Progress(Section):
    """All resumable state that is not a tensor."""

    step: int = 0
    streams: list[Stream]
    data: str  # a digest of the training shards
    samples: int = 0
    bad_samples: int = 0
    skipped_steps: int = 0
    flops: float = 0.0
    sums: dict[str, float] = Field(default_factory=dict)  # of each step's figures, since the last logged row
    logged: int = 0  # the step of that row
    validated: int = 0  # the last step whose validation is complete


def stored_in(checkpoint: Checkpoint) -> tuple[RunConfig, Progress]:
    fields = checkpoint.fields
    return checked(RunConfig, fields["config"]), Progress.model_validate(upgrade_progress(fields["progress"]))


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


def continued(old: RunConfig, progress: Progress, config: RunConfig, ranks: int, data: str) -> Progress:
    """The progress to go on from. Says what differs, and refuses what would make another model."""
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
    epoch = 1 + max(cursor.epoch for stream in progress.streams for _, cursors in stream for cursor in cursors)
    fresh = fresh_streams(config, ranks, epoch)
    before, now = _data_order(old, progress.streams, progress.data), _data_order(config, fresh, data)
    if before == now:
        return progress
    log.warning(
        f"{'; '.join(differences(before, now))}. Weights, optimiser and step are kept, but the data starts a new "
        "epoch, so this will not match an unbroken run."
        + " With train.global_budget, ranks and workers would not matter."
        * (config.train.global_budget is None)
    )
    return progress.model_copy(update={"streams": fresh, "data": data})


def _data_order(config: RunConfig, streams: list[Stream], data: str) -> dict[str, object]:
    """All that decides what the streams' positions mean. Without a global budget, each rank has one stream."""
    layout = {"streams": len(streams), "partitions": len(streams[0]), "sources": len(streams[0][0][1])}
    return layout | {"data": data, "seed": config.seed, "shuffle": config.data.shuffle}
