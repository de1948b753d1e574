"""From a config to a finished run: prepare, resume if there is something to resume, and loop."""

import logging
import os
from contextlib import ExitStack, closing
from typing import Any

import torch
import torch.distributed as dist

from posdiff.config.loading import as_yaml, overridden
from posdiff.config.run import RunConfig
from posdiff.core.errors import first_line
from posdiff.io import pulse
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.staging import write_text
from posdiff.io.tensor_file import under
from posdiff.nn.batch import collate
from posdiff.nn.hardware import device_name, tune_process
from posdiff.training.best import has_sound_model
from posdiff.training.cluster import Cluster, Place
from posdiff.training.engine import Engine, deepspeed_config, uses_bf16
from posdiff.training.loader import Loader
from posdiff.training.log import claim
from posdiff.training.loop import Loop
from posdiff.training.preparation import Sources, initial_model, open_sources, pinned_encoder, with_cached_features
from posdiff.training.resume import Progress, continued, is_resumable, newest_sound, read_checkpoint
from posdiff.training.stopping import StopRequest
from posdiff.training.watchdog import Watchdog


def launch(config: RunConfig, stop: StopRequest, own_process: bool) -> None:
    """Joins the other ranks and trains. A user's lone process is never ended by the watchdog."""
    place = Place.from_environment(os.environ)
    if place.rank:
        log.setLevel(logging.ERROR)
    with closing(Watchdog(place.rank, place.ranks, config.train.timeout, stop)) as watchdog:
        if own_process or place.ranks > 1:
            watchdog.start()
        cluster = Cluster.join()
        if place.ranks > 1:
            watchdog.listen_to(cluster.side_channel())
        if own_process:
            tune_process()
        try:
            train(config, cluster, watchdog)
        except RuntimeError as error:
            if cluster.ranks == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise ConnectionError(f"rank {cluster.rank} lost contact with another: {first_line(error)}") from error
    if own_process:
        dist.destroy_process_group()


def train(config: RunConfig, cluster: Cluster, watchdog: Watchdog) -> None:
    if cluster.device.type == "cpu":
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    deepspeed_config(config.train, cluster.device)
    overridden(config.model_part(), config.train.validate_with)
    folder = RunFolder(config.out)
    resuming = cluster.lead(lambda: is_resumable(folder))
    sources = cluster.lead(lambda: open_sources(config))
    config = config.model_copy(update={"encoder": cluster.lead(lambda: pinned_encoder(config, resuming))})
    model = cluster.own(lambda: initial_model(config, resuming).to(cluster.device))
    sources = with_cached_features(sources, config, model, cluster, watchdog.stop)
    start = Progress.fresh(config, cluster.ranks, sources.digest)
    trial_batches = cluster.own(lambda: _trial(config, sources, start, model, cluster))

    with ExitStack() as cleanup:
        cluster.on_leader(lambda: cleanup.enter_context(claim(folder)))
        checkpoint = None
        if path := cluster.lead(lambda: newest_sound(folder.resume)):
            checkpoint = cluster.own(lambda: read_checkpoint(path))
            start = continued(checkpoint, config, cluster.ranks, sources.digest)
            model.load_weights(under("weights", checkpoint.state))
            has_model = cluster.lead(lambda: has_sound_model(folder))
            if start.validated >= config.train.steps and has_model and config.solves_as(checkpoint.config):
                log.info(f"{folder.path} is already trained to step {start.step}; raise train.steps to go on")
                return _say_where(folder)
            log.info(f"resuming from step {start.step}")
        size = sum(parameter.numel() for parameter in model.parameters())
        log.info(
            f"training {size:,} parameters on {len(sources.train):,} samples: {cluster.ranks} rank(s) of "
            f"{device_name(cluster.device)}, {'bf16' if uses_bf16(config.train, cluster.device) else 'fp32'}"
        )
        with pulse.slow_phase():  # importing DeepSpeed
            engine = Engine(model, config.train, cluster)
        if checkpoint:
            engine.restore(checkpoint.state, trial_batches)
        del checkpoint
        watchdog.stop.training = True
        loop = cleanup.enter_context(closing(Loop(config, cluster, sources, engine, start, watchdog)))
        cluster.on_leader(lambda: write_text(folder.config, as_yaml(config)))
        if path is None:
            loop.save()  # so that a model without a checkpoint is never ours to overwrite
        loop.run()
    _say_where(folder)


def _trial(config: RunConfig, sources: Sources, start: Progress, model: Any, cluster: Cluster) -> list[Any]:
    """One forward pass, so that data or a model that cannot work fails before anything is written."""
    alone = config.model_copy(update={"data": config.data.model_copy(update={"workers": 0})})
    batch = collate(
        Loader(alone, sources.train, start.lanes[cluster.rank], cluster.ranks).take().examples, cluster.device
    )
    with torch.no_grad():
        model.eval()(*batch)
    return [batch] * config.train.accumulate


def _say_where(folder: RunFolder) -> None:
    log.info(f"model: {folder.model}")
    if folder.picture.exists():
        log.info(f"picture: {folder.picture}")
