"""All that can be checked and built before anything is written to the run folder."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import torch

from posdiff.config.loading import stored_run
from posdiff.config.model_file import find_model, read_models
from posdiff.config.run import RunConfig
from posdiff.evaluation.feature_cache import fill_cache, with_features
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source, open_source
from posdiff.nn.trainable import Trainable
from posdiff.training.cluster import Cluster
from posdiff.training.stopping import StopRequest

_EARLIER_WEIGHTS = {"puzzle": "puzzle-0.1"}


class Sources(NamedTuple):
    train: Source
    val: Source | None
    test: Source | None

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(shard.sha256 for shard in self.train.shards).encode()).hexdigest()[:12]


def open_sources(config: RunConfig) -> Sources:
    data = config.data

    def source(names: tuple[str, ...] | None) -> Source | None:
        return open_source(names, config.task.kind, data.allow_pipe, data.image_key) if names else None

    sources = Sources(cast(Source, source(data.train)), source(data.val), source(data.test))
    if sources.val and {one.sha256 for one in sources.val.shards} & {one.sha256 for one in sources.train.shards}:
        log.warning("data.val shares shards with data.train, so its scores will flatter the model")
    return sources._replace(val=sources.val and sources.val.first(data.val_limit))


def pinned_encoder(config: RunConfig, resuming: bool) -> Any:
    """A branch on the Hub may have moved since the run began, so a run keeps the commits that it began with."""
    if config.encoder is None:
        return None
    tree, earlier = config.encoder.model_dump(), stored_run(RunFolder(config.out)) if resuming else None
    if earlier and earlier.encoder:
        _copy_revisions(earlier.encoder.model_dump(), tree)
    return type(config.encoder).model_validate(tree).pinned()


def _copy_revisions(old: dict[str, Any], new: dict[str, Any]) -> None:
    is_commit = re.fullmatch(r"[0-9a-f]{40}", new.get("revision") or "")
    if old.get("revision") and "revision" in new and old.get("model") == new.get("model") and not is_commit:
        new["revision"] = old["revision"]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _copy_revisions(old[key], value)


def initial_model(config: RunConfig, resuming: bool) -> Trainable:
    torch.manual_seed(config.seed)
    model = config.build(config.backend)
    if resuming:
        return model
    if config.init is None:
        model.load_pretrained()
    else:
        model.load_weights(_initial_weights(config.init, model))
    return model


def _initial_weights(init: str, model: Trainable) -> Mapping[str, Any]:
    """A config that was written for a shipped model's earlier weights still starts from those."""
    if earlier := _EARLIER_WEIGHTS.get(init):
        weights = read_models(find_model(earlier))[0][0].weights
        if weights.keys() == model.state_dict().keys():
            log.info(f"this config has the network of {earlier}, so init={init} starts from that")
            return weights
    return read_models(find_model(init))[0][0].weights


def with_cached_features(
    sources: Sources, config: RunConfig, model: Trainable, cluster: Cluster, stop: StopRequest
) -> Sources:
    def advanced() -> None:
        stop.advanced = True

    cached = sources if config.data.cache else sources[1:]
    for source in filter(None, cached):
        cluster.each(partial(fill_cache, source, config.task, model.frozen(), cluster.rank, cluster.ranks, advanced))

    def attach(source: Source) -> Source:
        return cluster.own(lambda: with_features(source, config.task, model.frozen()))

    train = attach(sources.train) if config.data.cache else sources.train
    return Sources(train, sources.val and attach(sources.val), sources.test and attach(sources.test))
