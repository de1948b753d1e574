"""A run's model file: the best weights so far, with what they were judged on."""

import math
import shutil
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from posdiff.config.model_file import StoredModel, read_models, write_model
from posdiff.config.run import RunConfig
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source
from posdiff.io.staging import staged
from posdiff.io.tensor_file import DamagedFile
from posdiff.training.cluster import Cluster

Weights = Mapping[str, Tensor]


def has_sound_model(folder: RunFolder) -> bool:
    """A damaged one is set aside."""
    if not folder.model.exists():
        return False
    try:
        read_models(folder.model)
    except DamagedFile as error:
        log.warning(str(error))
        folder.model.replace(folder.model.with_suffix(".damaged"))
    return folder.model.exists()


class BestModel:
    def __init__(self, config: RunConfig, cluster: Cluster, val: Source | None) -> None:
        self.config, self.cluster, self.folder = config, cluster, RunFolder(config.out)
        shards = [shard.sha256[:12] for shard in val.shards[:16]] if val else []
        self.judged_on: list[Any] = [shards, config.data.val_limit, list(config.train.validate_with)]
        self.score, self.step = -math.inf, 0

    def take_up(self, judge: Callable[[Weights], float | None]) -> bool:
        """Whether there is one. A score counts only against the same validation and decoding, or is taken again."""
        if not self.cluster.lead(self.folder.model.exists):
            return False
        (stored,), notes = self.cluster.own(lambda: read_models(self.folder.model))
        score, self.step = notes.get("score"), notes.get("step") or 0
        rejudged = notes.get("judged_on") != self.judged_on
        if rejudged and score is not None:
            self.cluster.on_leader(self._keep_a_copy)
        if rejudged or not self.config.solves_as(stored.config):
            self.offer(stored.weights, self.step, judge(stored.weights))
        elif score is not None:
            self.score = score
        return True

    def offer(self, weights: Weights, step: int, score: float | None) -> None:
        """Without a score, the latest is the best."""
        if score is None or score >= self.score:
            self.score, self.step = -math.inf if score is None else score, step
            model = StoredModel(self.config, weights)
            self.cluster.on_leader(
                lambda: write_model(self.folder.model, model, step=step, score=score, judged_on=self.judged_on)
            )

    def _keep_a_copy(self) -> None:
        copy = self.folder.model.with_stem(f"model-step-{self.step}")
        if not copy.exists():
            with staged(copy) as staging:
                shutil.copyfile(self.folder.model, staging)
        log.warning(f"validation has changed, so the best model by the old one is also kept as {copy}")
