"""A run's model file: the best weights so far, with what they were judged on."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from posdiff.config.model_file import MODEL_KIND, StoredModel, read_configs, read_models, write_model
from posdiff.config.run import RunConfig
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source
from posdiff.io.tensor_file import LARGEST_FILE, DamagedFile, copy_tensors, read_fields
from posdiff.training.cluster import Cluster
from posdiff.training.fragments import Fragment, Fragments, fill, lend_to_leader
from posdiff.training.validation import Result

_LARGEST_FILE_UNDER_ZERO_3 = 2**26  # bytes; the leader holds one file whole


def has_sound_model(folder: RunFolder) -> bool:
    """A damaged one is set aside. One that is lost comes back from its copy, and the other way round."""
    has_model, has_spare = map(_is_sound, (folder.model, folder.spare_model))
    if has_model and not has_spare:
        _copy(folder.model, folder.spare_model)
    elif has_spare and not has_model:
        log.warning(f"{folder.model} is put back from its copy, {folder.spare_model}")
        _copy(folder.spare_model, folder.model)
    return has_model or has_spare


def _is_sound(path: Path) -> bool:
    try:
        return path.exists() and all(one is not None for one in read_models(path)[0][0].weights.values())
    except DamagedFile as error:
        log.warning(str(error))
        path.replace(path.with_suffix(".damaged"))
        return False


def _copy(source: Path, target: Path) -> None:
    copy_tensors(source, target, MODEL_KIND)


class BestModel:
    def __init__(self, config: RunConfig, cluster: Cluster, val: Source | None) -> None:
        self.config, self.cluster, self.folder = config, cluster, RunFolder(config.out)
        shards = [shard.sha256[:12] for shard in val.shards[:16]] if val else []
        self.judged_on: list[Any] = [shards, config.data.val_limit, list(config.train.validate_with)]
        self.notes: dict[str, Any] = {"step": 0, "score": None}

    @property
    def step(self) -> int:
        return self.notes.get("step") or 0

    @property
    def score(self) -> float:
        return -math.inf if self.notes.get("score") is None else self.notes["score"]

    def weights(self, like: Fragments) -> dict[str, Fragment]:
        """From the file, divided among the ranks as these are."""
        weights = {name: one.holding(torch.empty_like(one.values)) for name, one in like.items()}
        self.cluster.on_all(lambda: fill(weights, read_models(self.folder.model)[0][0].weights))
        return weights

    def take_up(self, like: Fragments, validate: Callable[[Fragments], Result | None]) -> bool:
        """Whether there is one. A score counts only against the same validation and decoding, or is taken again."""
        if not self.cluster.from_leader(self.folder.model.exists):
            return False
        path = self.folder.model
        notes, (stored,) = self.cluster.from_leader(lambda: (read_fields(path, MODEL_KIND), read_configs(path)))
        self.notes = {key: value for key, value in notes.items() if key not in ("config", "parts")}
        other_validation = notes.get("judged_on") != self.judged_on
        if other_validation and notes.get("score") is not None:
            self.cluster.on_leader(self._keep_a_copy)
        if other_validation or not self.config.solves_as(stored):
            weights, self.notes["score"] = self.weights(like), None
            self.offer(weights, self.step, notes.get("flops"), validate(weights))
        return True

    def offer(self, weights: Fragments, step: int, flops: float | None, result: Result | None, **notes: Any) -> None:
        """Without a result, the latest is the best."""
        if result is None or result.score >= self.score:
            scored = {"score": result and result.score, "calibration": result.calibration if result else {}}
            self.write(weights, {"step": step, "flops": flops, "judged_on": self.judged_on, **scored, **notes})

    def write(self, weights: Fragments, notes: dict[str, Any]) -> None:
        def write(whole: Mapping[str, Tensor]) -> None:
            largest = _LARGEST_FILE_UNDER_ZERO_3 if self.config.train.zero == 3 else LARGEST_FILE
            write_model(self.folder.model, StoredModel(self.config, whole), largest_file=largest, **notes)
            _copy(self.folder.model, self.folder.spare_model)

        self.notes = notes
        lend_to_leader(weights, self.cluster, write)

    def _keep_a_copy(self) -> None:
        copy = self.folder.model.with_stem(f"model-step-{self.step}")
        if not copy.exists():
            _copy(self.folder.model, copy)
        log.warning(f"validation has changed, so the best model by the old one is also kept as {copy}")
