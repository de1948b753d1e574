"""Requests to stop. A signal only sets a flag; the loop saves at the next step.

This module imports nothing heavy, so that it is listening before torch has loaded.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

REQUEUE_STATUS = 75  # EX_TEMPFAIL: slurm/launch.sh requeues a job whose ranks end with it
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


def exit_status(signal_number: int) -> int:
    """Also leaves the note that slurm/launch.sh looks for, if this is a warning of the time limit."""
    if signal_number != signal.SIGUSR1:
        return 128 + signal_number
    with suppress(KeyError, OSError):
        Path(os.environ["POSDIFF_REQUEUE_NOTE"]).touch()
    return REQUEUE_STATUS


class Stopped(Exception):
    def __init__(self, signal_number: int, step: int) -> None:
        name = signal.Signals(signal_number).name
        super().__init__(f"stopped by {name} and saved at step {step}; the same command resumes")
        self.status = exit_status(signal_number)


class StopRequest:
    def __init__(self) -> None:
        self.signal_number = 0
        self.training = False

    def listen(self) -> None:
        for number in SIGNALS:
            signal.signal(number, lambda number, _: self._request(number))
        if watched := _deepspeed_processes():
            threading.Thread(target=self._watch, args=(watched,), daemon=True).start()

    def give_way(self) -> None:
        """All ranks share an error and the leader prints it; leaving at once could get it killed first."""
        self.training = True
        deadline = time.monotonic() + 10
        while not self.signal_number and time.monotonic() < deadline:
            time.sleep(0.05)

    def _request(self, number: int) -> None:
        if not self.training:  # nothing to save, and preparing data can take hours
            os._exit(exit_status(number))
        self.signal_number = self.signal_number or number

    def _watch(self, processes: list[psutil.Process]) -> None:
        """TERM to the `deepspeed` command kills it alone, and would leave the ranks running."""
        while all(map(_alive, processes)):
            time.sleep(0.2)
        self._request(signal.SIGTERM)


def ignore_stop_signals(_worker: int) -> None:
    """For loader workers: launchers signal them too, but the loop needs them until it has saved."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _deepspeed_processes() -> list[psutil.Process]:
    try:
        launcher = psutil.Process().parent()
        if launcher is None or "deepspeed.launcher.launch" not in launcher.cmdline():
            return []
        runner = launcher.parent()
        return [launcher] if runner is None else [launcher, runner]
    except psutil.Error:
        return []


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
