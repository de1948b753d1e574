"""All that can be checked and built before anything is written to the run folder."""

import hashlib
from typing import NamedTuple

import torch

from posdiff.config.model_file import find_model, read_models
from posdiff.config.run import RunConfig
from posdiff.evaluation.feature_cache import fill_cache, with_features
from posdiff.io.console import log
from posdiff.io.sources import Source, open_source
from posdiff.nn.trainable import Trainable
from posdiff.training.cluster import Cluster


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
        return open_source(names, config.task.kind, data.allow_pipe) if names else None

    sources = Sources(open_source(data.train, config.task.kind, data.allow_pipe), source(data.val), source(data.test))
    if sources.val and {one.sha256 for one in sources.val.shards} & {one.sha256 for one in sources.train.shards}:
        log.warning("data.val shares shards with data.train, so its scores will flatter the model")
    return sources._replace(val=sources.val and sources.val.first(data.val_limit))


def initial_model(config: RunConfig, resuming: bool) -> Trainable:
    torch.manual_seed(config.seed)
    model = config.build(config.backend)
    if resuming:
        return model
    if config.init is None:
        model.load_pretrained()
    else:
        model.load_weights(read_models(find_model(config.init))[0][0].weights)
    return model


def with_cached_features(sources: Sources, config: RunConfig, model: Trainable, cluster: Cluster) -> Sources:
    for source in filter(None, sources):
        cluster.each(lambda source=source: fill_cache(source, config.task, model.frozen(), cluster.rank, cluster.ranks))  # type: ignore[misc]

    def attach(source: Source) -> Source:
        return cluster.own(lambda: with_features(source, config.task, model.frozen()))

    return Sources(attach(sources.train), sources.val and attach(sources.val), sources.test and attach(sources.test))
