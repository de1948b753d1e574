"""From a config to a finished run: prepare, resume if there is something to resume, and loop."""

import logging
import os
from contextlib import ExitStack, closing

import torch
import torch.distributed as dist

from posdiff.config.loading import as_yaml, overridden
from posdiff.config.run import RunConfig
from posdiff.core.errors import first_line
from posdiff.core.sets import Example
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.staging import write_text
from posdiff.io.tensor_file import prefixed
from posdiff.nn.batch import collate
from posdiff.nn.flops import TrainingFlops
from posdiff.nn.hardware import cudnn_settings, device_name, tune_process
from posdiff.nn.trainable import Trainable
from posdiff.training import preparation
from posdiff.training.best import has_sound_model
from posdiff.training.checkpoint import newest_sound
from posdiff.training.cluster import Cluster, RankInfo
from posdiff.training.deepspeed_config import uses_bf16
from posdiff.training.engine import Engine, check_settings
from posdiff.training.fragments import Fragments, fragments_of
from posdiff.training.loop import Loop, Prepared
from posdiff.training.plain_model import PlainModel
from posdiff.training.resume import Progress, continued, is_resumable, stored_in
from posdiff.training.stopping import StopRequest
from posdiff.training.streams import fresh_streams, micro_batches_per_rank, stream_count
from posdiff.training.watchdog import Watchdog


def launch(config: RunConfig, stop: StopRequest, dedicated: bool) -> None:
    """Joins the other ranks and trains. A user's lone process is never ended by the watchdog."""
    info = RankInfo.from_environment(os.environ)
    if info.rank:
        log.setLevel(logging.ERROR)
    with closing(Watchdog(info.rank, info.ranks, config.train.timeout, stop)) as watchdog:
        if dedicated or info.ranks > 1:
            watchdog.start()
        cluster = Cluster.join()
        if info.ranks > 1:
            watchdog.listen_to(cluster.side_channel())
        if dedicated:
            tune_process(keeps_memory=config.train.zero < 3)
        try:
            with cudnn_settings():
                train(config, cluster, watchdog)
        except RuntimeError as error:
            if cluster.ranks == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise ConnectionError(f"rank {cluster.rank} lost contact with another: {first_line(error)}") from error
    if dedicated:
        dist.destroy_process_group()


def train(config: RunConfig, cluster: Cluster, watchdog: Watchdog) -> None:
    if cluster.device.type == "cpu":
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    cluster.on_all(lambda: check_settings(config.train, cluster.device))
    folder = RunFolder(config.out)
    prepared, model = _prepare(config, cluster, watchdog, cluster.from_leader(lambda: is_resumable(folder)))
    config, data = prepared.config, prepared.sources.digest
    start = Progress(streams=fresh_streams(config, cluster.ranks), data=data)

    with ExitStack() as cleanup:
        cluster.on_leader(lambda: cleanup.enter_context(folder.claim()))
        watchdog.doing = "reading the checkpoint"
        if checkpoint := newest_sound(folder.resume, cluster):
            old, progress = stored_in(checkpoint)
            start = continued(old, progress, config, cluster.ranks, data)
            has_model = cluster.from_leader(lambda: has_sound_model(folder))
            if start.validated >= config.train.steps and has_model and config.solves_as(old):
                log.info(f"{folder.path} is already trained to step {start.step}; raise train.steps to go on")
                return _say_where(folder)
            log.info(f"resuming from step {start.step}")
            cluster.on_all(lambda: checkpoint.read_into(prefixed("weights", fragments_of(model, cluster.rank))))
        _describe(prepared, fragments_of(model, cluster.rank), cluster)
        watchdog.doing = "starting DeepSpeed"
        engine = Engine(model, config.train, cluster, micro_batches_per_rank(config, cluster.ranks))
        if checkpoint:
            cluster.on_all(lambda: checkpoint.read_into(engine.room_for(checkpoint.shapes)))
        watchdog.stop.training = True
        loop = cleanup.enter_context(closing(Loop(prepared, cluster, engine, start, watchdog)))
        cluster.on_leader(lambda: write_text(folder.config, as_yaml(config)))
        if checkpoint is None:
            loop.save()  # so that a model without a checkpoint is never ours to overwrite
        loop.run()
    _say_where(folder)


def _prepare(config: RunConfig, cluster: Cluster, watchdog: Watchdog, resuming: bool) -> tuple[Prepared, Trainable]:
    """Data or a model that cannot work fails here, before anything is written."""
    overridden(config.model_part(), config.train.validate_with)
    watchdog.doing = "opening the data"
    sources = cluster.from_leader(lambda: preparation.open_sources(config))
    watchdog.doing = "loading the model"
    encoder = cluster.from_leader(lambda: preparation.encoder_with_revisions(config, resuming))
    config = config.model_copy(update={"encoder": encoder})
    model = cluster.on_all(lambda: preparation.initial_model(config, resuming, cluster.rank).to(cluster.device))
    watchdog.doing = "caching frozen features"
    sources = preparation.with_cached_features(sources, config, model, cluster, watchdog.stop)

    def sample() -> tuple[list[Example], float]:
        sampled = preparation.sample_batches(
            config, sources.train, preparation.SAMPLES_TO_ESTIMATE_BY if config.train.epochs else 1
        )
        return sampled[0].examples, preparation.samples_per_step(config, cluster.ranks, sampled)

    watchdog.doing = "the first batch"
    examples, per_step = cluster.from_leader(sample)
    config = preparation.with_steps(config, sources.train, per_step)
    plain = PlainModel(overridden(config.model_part(), config.train.validate_with), config, cluster, watchdog.stop)
    flops = _flops_per_element(plain, fragments_of(model, cluster.rank), examples)
    return Prepared(config, sources, plain, min(examples, key=lambda example: len(example.given)), flops), model


def _flops_per_element(plain: PlainModel, weights: Fragments, examples: list[Example]) -> float:
    def forward() -> float:
        torch.manual_seed(0)
        with TrainingFlops() as flops:
            plain.model(*collate(examples, plain.cluster.device))
        return flops.total / sum(len(example.given) for example in examples)

    return plain.run(weights, forward) or 0.0


def _describe(prepared: Prepared, weights: Fragments, cluster: Cluster) -> None:
    config, size = (
        prepared.config,
        sum(weights[name].shape.numel() for name, _ in prepared.plain.model.named_parameters()),
    )
    log.info(
        f"training {size:,} parameters on {len(prepared.sources.train):,} samples: {cluster.ranks} rank(s) of "
        f"{device_name(cluster.device)}, {'bf16' if uses_bf16(config.train, cluster.device) else 'fp32'}"
    )
    if idle := -(streams := stream_count(config, cluster.ranks)) % cluster.ranks:
        log.warning(
            f"train.global_budget makes {streams} micro-batch(es) a step, so {idle} of the {cluster.ranks} ranks "
            "run an empty one. A lower data.budget makes more, and so another run"
        )


def _say_where(folder: RunFolder) -> None:
    log.info(f"model: {folder.model}")
    if folder.picture.exists():
        log.info(f"picture: {folder.picture}")
