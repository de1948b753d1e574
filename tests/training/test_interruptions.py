"""One run is stopped in every way that we know of, and must still end where an unbroken one does."""

import os
import random
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from launching import assert_same_run, checkpoints, deepspeed
from posdiff.io.run_folder import RunFolder
from support import BIN, ROOT, wait_for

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
