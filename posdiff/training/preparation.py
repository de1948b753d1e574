"""All that can be checked and built before anything is written to the run folder."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, cast

import torch

from posdiff.config.loading import stored_run
from posdiff.config.model_file import find_model, read_models
from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.evaluation.feature_cache import fill_cache, with_features
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import Source, open_source
from posdiff.nn.layer import layers_of
from posdiff.nn.trainable import Trainable
from posdiff.training.cluster import Cluster
from posdiff.training.engine import sharding_new_layers
from posdiff.training.fragments import fill, fragments_of
from posdiff.training.loader import HostBatch, batches
from posdiff.training.stopping import StopRequest
from posdiff.training.streams import fresh_streams, stream_count

SAMPLES_TO_ESTIMATE_BY = 200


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


def encoder_with_revisions(config: RunConfig, resuming: bool) -> Any:
    """A branch on the Hub may have moved since the run began, so a run keeps the commits that it began with."""
    if config.encoder is None:
        return None
    tree, earlier = config.encoder.model_dump(), stored_run(RunFolder(config.out)) if resuming else None
    if earlier and earlier.encoder:
        _copy_revisions(earlier.encoder.model_dump(), tree)
    return type(config.encoder).model_validate(tree).with_revisions()


def _copy_revisions(old: dict[str, Any], new: dict[str, Any]) -> None:
    is_commit = re.fullmatch(r"[0-9a-f]{40}", new.get("revision") or "")
    if old.get("revision") and "revision" in new and old.get("model") == new.get("model") and not is_commit:
        new["revision"] = old["revision"]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _copy_revisions(old[key], value)


def initial_model(config: RunConfig, resuming: bool, rank: int = 0) -> Trainable:
    """Under ZeRO 3, all ranks must call this together."""
    torch.manual_seed(config.seed)
    with sharding_new_layers(config.train):
        model = config.build(config.backend)
    check_layers(config, model)
    if resuming:
        return model
    if config.init is None:
        model.load_pretrained()
        return model
    (stored, *_), fragments = read_models(find_model(config.init))[0], fragments_of(model, rank)
    has_our_network = (stored.config.denoiser is None) == (config.denoiser is None)
    if config.init_only is None and has_our_network:
        fill(fragments, model.in_full(stored.weights))
    else:
        parts = config.init_only or ("encoder",)
        log.info(f"starting from these parts of {config.init}: {', '.join(parts)}")
        model.load_pretrained()
        weights = stored.config.build().in_full(stored.weights)
        for ours, _, theirs in (part.partition("=") for part in parts):
            fill(_part(ours, fragments), _part(theirs or ours, weights))
    return model


def _part(name: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    if not (found := {key.removeprefix(name): tensors[key] for key in tensors if key.startswith(f"{name}.")}):
        raise InputError(f"init_only names {name}, which is no part of that model; try encoder")
    return found


def check_layers(config: RunConfig, model: Trainable) -> None:
    for key in ("compile", "activation_checkpointing"):
        if getattr(config.train, key) and not layers_of(model):
            raise InputError(
                f"train.{key} works on the layers of slot diffusion and of tuned text, and this model has none"
            )


def sample_batches(config: RunConfig, source: Source, samples: int) -> list[HostBatch]:
    """Enough micro-batches to hold so many samples, and at least one. They are the same on any cluster."""
    partitions, found = max(1, len(source) // SAMPLES_TO_ESTIMATE_BY), list[HostBatch]()
    for batch in batches(config, source, 0, partitions, fresh_streams(config, 1)[0][0][1]):
        found.append(batch)
        if sum(len(one.examples) for one in found) >= samples:
            break
    return found


def samples_per_step(config: RunConfig, ranks: int, sampled: list[HostBatch]) -> float:
    per_batch = fmean(len(batch.examples) + len(batch.skipped) for batch in sampled)
    return per_batch * stream_count(config, ranks) * config.train.accumulate


def with_steps(config: RunConfig, source: Source, per_step: float) -> RunConfig:
    """In place of epochs."""
    if config.train.epochs is None:
        return config
    steps = max(1, round(config.train.epochs * len(source) / per_step))
    return config.model_copy(update={"train": config.train.model_copy(update={"steps": steps, "epochs": None})})


def with_cached_features(
    sources: Sources, config: RunConfig, model: Trainable, cluster: Cluster, stop: StopRequest
) -> Sources:
    def advanced() -> None:
        stop.advanced = True

    cached = sources if config.data.cache else sources[1:]
    for source in filter(None, cached):
        cluster.on_all(partial(fill_cache, source, config.task, model.frozen(), cluster.rank, cluster.ranks, advanced))

    def attach(source: Source) -> Source:
        return cluster.on_all(lambda: with_features(source, config.task, model.frozen()))

    train = attach(sources.train) if config.data.cache else sources.train
    return Sources(train, sources.val and attach(sources.val), sources.test and attach(sources.test))
