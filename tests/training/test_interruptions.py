"""One run is stopped in every way that we know of, and must still end where an unbroken one does."""

import os
import random
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from launching import assert_same_run, checkpoints, deepspeed
from posdiff.io.run_folder import RunFolder
from posdiff.training.stopping import HANG_STATUS
from serving import serving
from support import BIN, ROOT, free_port, wait_for

ALONE = [BIN / "posdiff", "train"]


def arguments(corpus, out, *more):
    return [*corpus.puzzle_run(), "data.workers=2", "train.log_every=1", "train.ema=0.9", f"out={out}", *more]


def last_step(run):
    return max((row["step"] for row in RunFolder(run).rows()), default=0)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def training(command, run):
    """Yields the process and its descendants once it has made new steps; then expects all of them to end."""
    reached, log = last_step(run), run.with_suffix(".log")
    with log.open("w") as file:
        process = psutil.Popen(command, stdout=file, stderr=file, start_new_session=True)
    family = []
    try:
        wait_for(lambda: last_step(run) > reached + 1 or process.poll() is not None, pause=0.01)
        assert process.poll() is None, log.read_text()
        family = process.children(recursive=True)
        yield process, family
        process.wait(120)
        wait_for(lambda: all(map(has_ended, family)), 60)
    finally:
        for member in [process, *family]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def test_kill_9_at_random_moments_and_in_the_middle_of_saves(corpus, tmp_path):
    whole, run, rng = tmp_path / "whole", tmp_path / "run", random.Random(0)
    settings = ["train.steps=60", "train.checkpoint_every=2", "train.validate_every=15"]
    with subprocess.Popen([*ALONE, *arguments(corpus, whole, *settings)]) as unbroken:
        for mid_save in (True, False, True):
            with training([*ALONE, *arguments(corpus, run, *settings)], run) as (process, _):
                time.sleep(rng.uniform(0, 0.1))
                while mid_save:
                    wait_for(lambda: list(run.glob("resume/.partial-*")), pause=0)
                    process.suspend()
                    wait_for(lambda: process.status() == psutil.STATUS_STOPPED, pause=0)
                    if mid_save := not list(run.glob("resume/.partial-*")):
                        process.resume()
                os.killpg(process.pid, signal.SIGKILL)
        subprocess.run([*ALONE, *arguments(corpus, run, *settings)], check=True)
    assert unbroken.returncode == 0
    assert_same_run(whole, run)
    assert not list(run.rglob(".partial-*"))


def test_stopping_deepspeed_saves_and_leaves_no_orphan_and_a_dead_rank_ends_the_job(corpus, tmp_path):
    run = tmp_path / "run"
    endless = arguments(corpus, run, "train.steps=1000000", "train.checkpoint_every=1000000", "data.workers=1")
    for stop in (lambda process: process.terminate(), lambda process: os.killpg(process.pid, signal.SIGINT)):
        with training(deepspeed(2, ROOT / "train.py", *endless), run) as (process, _):
            stop(process)
        assert int(checkpoints(run)[0].stem.removeprefix("step-")) == last_step(run)

    with training(deepspeed(2, ROOT / "train.py", *endless), run) as (process, family):
        second = subprocess.run([*ALONE, *endless], capture_output=True, text=True, check=False)
        assert second.returncode == 2
        assert second.stderr.endswith(f"error: another job is writing to {run}\n")
        next(member for member in family if "--local_rank=1" in member.cmdline()).kill()
    assert process.returncode != 0


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_frozen_rank_is_named_and_the_other_gives_up(corpus, tmp_path, frozen):
    """Rank 0 also hosts the store that heartbeats go through."""
    run, port = tmp_path / "run", free_port()
    endless = arguments(corpus, run, "train.steps=1000000", "data.workers=1", "train.timeout=24")

    def command(rank):
        place = [f"RANK={rank}", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={port}", "DS_ACCELERATOR=cpu"]
        return ["env", *place, "GLOO_SOCKET_IFNAME=lo", *ALONE, *endless]

    other = psutil.Popen(command(frozen), start_new_session=True)
    try:
        with training(command(1 - frozen), run) as (process, _):
            other.suspend()
            if frozen:
                wait_for(lambda: "has been waiting" in run.with_suffix(".log").read_text())
                process.terminate()
    finally:
        os.killpg(other.pid, signal.SIGKILL)
        other.wait()
    verdict = "stopping without a save" if frozen else "giving up after train.timeout=24"
    assert f" s for rank {frozen}, which does not answer; {verdict}" in run.with_suffix(".log").read_text()
    assert process.returncode == (128 + signal.SIGTERM if frozen else HANG_STATUS)


def test_a_stalled_server_does_not_delay_a_stop(corpus, tmp_path):
    run, stall, stalled, over = tmp_path / "run", threading.Event(), threading.Event(), threading.Event()

    def respond(request):
        if stall.is_set():
            stalled.set()
            return over.wait()
        return request.reply(200, (corpus.puzzles / request.path[1:]).read_bytes())

    with serving(respond) as url:
        endless = arguments(corpus, run, "train.steps=1000000", f"data.train={url}", "data.workers=0")
        try:
            with training([*ALONE, *endless], run) as (process, _):
                stall.set()
                assert stalled.wait(60)
                process.terminate()
        finally:
            over.set()
    log = run.with_suffix(".log").read_text()
    assert f"stopped by SIGTERM and saved at step {last_step(run)}" in log
    assert "trying again" not in log
