"""Requests to stop. A signal only sets a flag; the loop saves at the next step.

This module imports nothing heavy, so that it is listening before torch has loaded.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import psutil

from posdiff.io.staging import discard_unfinished

T = TypeVar("T")

# slurm/launch.sh requeues a job whose ranks end with either. srun reports the highest status, so a hang's is high.
REQUEUE_STATUS, HANG_STATUS = 75, 250
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Stopped(Exception):
    def __init__(self, signal_number: int, step: int) -> None:
        name = signal.Signals(signal_number).name
        super().__init__(f"stopped by {name} and saved at step {step}; the same command resumes")
        self.signal_number = signal_number


class _Interrupted(BaseException):
    """Leaves work that can be done again. No library takes it for an error of its own."""


class StopRequest:
    def __init__(self) -> None:
        self.signal_number = 0
        self.training = False
        self.advanced = False  # whether a restart would begin further on than this start did
        self._interruptible = False

    def listen(self) -> None:
        """For a process of our own."""
        for number in SIGNALS:
            signal.signal(number, lambda number, _: self._handle(number))
        # Python runs no handler while its main thread waits in a collective, so a thread is told too.
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        threading.Thread(target=self._overhear, args=(reading,), daemon=True).start()
        if watched := _deepspeed_processes():
            threading.Thread(target=_terminate_after, args=(watched,), daemon=True).start()

    @contextmanager
    def on_ctrl_c(self) -> Iterator[None]:
        """For a user's process, whose other signals are not ours."""

        def handle(number: int, _frame: object) -> None:
            if not self.training:
                raise KeyboardInterrupt
            self._handle(number)

        in_main_thread = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGINT, handle) if in_main_thread else None
        try:
            yield
        finally:
            if before is not None:
                signal.signal(signal.SIGINT, before)

    def unless_stopped(self, work: Callable[[], T]) -> T | None:
        """The result, or None as soon as a signal comes. The work must hold no collective."""
        try:
            self._interruptible = True
            return None if self.signal_number else work()
        except _Interrupted:
            return None
        finally:
            self._interruptible = False

    def exit_status(self, signal_number: int) -> int:
        """USR1 warns of the time limit. A job that got nowhere in its time would get nowhere again."""
        if signal_number != signal.SIGUSR1 or not self.advanced:
            return 128 + signal_number
        with suppress(KeyError, OSError):
            Path(os.environ["POSDIFF_REQUEUE_NOTE"]).touch()
        return REQUEUE_STATUS

    def give_way(self) -> None:
        """All ranks share an error and the leader prints it; leaving at once could get it killed first."""
        self.training = True
        deadline = time.monotonic() + 10
        while not self.signal_number and time.monotonic() < deadline:
            time.sleep(0.05)

    def _handle(self, number: int) -> None:
        self._note(number)
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    def _note(self, number: int) -> None:
        if not self.training:  # nothing to save, and preparing data can take hours
            leave_at_once(self.exit_status(number))
        self.signal_number = self.signal_number or number

    def _overhear(self, pipe: int) -> None:
        while numbers := os.read(pipe, 1):
            if numbers[0] in SIGNALS:
                self._note(numbers[0])


def leave_at_once(status: int) -> NoReturn:
    discard_unfinished()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()  # loader workers ignore TERM
    os._exit(status)


@contextmanager
def leaving_without_finalising() -> Iterator[None]:
    """On success. A thread of torch's that wants the GIL while Python finalises aborts the rank, and fails the job."""
    try:
        yield
    except SystemExit as leaving:
        if leaving.code:
            raise
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _terminate_after(processes: list[psutil.Process]) -> None:
    """TERM to the `deepspeed` command kills it alone, and would leave the ranks running."""
    while all(map(_alive, processes)):
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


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
