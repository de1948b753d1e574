"""Says when training has stalled, and for whom; and ends it if that goes on.

A stalled rank cannot speak from its main thread, so each has two more. One trades heartbeats through the rendezvous
store, and may block if rank 0 is the one at fault. The other judges. Time is counted in its ticks, so a job that
was suspended as a whole has not stalled.
"""

import logging
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from posdiff.io import pulse
from posdiff.io.console import log
from posdiff.training.stopping import HANG_STATUS, StopRequest, leave_at_once

_TICK = 1.0  # seconds
_FIRST_WORD = 60  # ticks of quiet before a warning; one more follows each time they double
_QUIET_BEFORE_ASKING = 3
_LEAST_BYTES = 2**20  # more than logs and trackers write while a job hangs
_SILENT_AFTER = 10  # ticks without a heartbeat


class Heartbeat(NamedTuple):
    tick: int = 0
    pulse: int = 0
    wants_data: int = 0


class Watchdog:
    def __init__(self, rank: int, ranks: int, timeout: float, stop: StopRequest) -> None:
        self.rank, self.ranks, self.timeout, self.stop = rank, ranks, timeout, stop
        self.doing, self.wants_data = "the start", False
        self._tick, self._quiet, self._over, self._joined = 0, 0, threading.Event(), ranks == 1
        self._news: dict[int, tuple[Heartbeat, int]] = {}  # each other rank's last, and our tick when it changed
        self._answered = 0  # our tick when the store last did
        self._moved = 0  # bytes, when they last counted as progress
        self._watched = 0  # bytes that this watching has itself read
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._run(self._judge)

    def listen_to(self, store: Any) -> None:
        """Once every rank has joined."""
        self._joined, self._answered = True, self._tick
        self._run(self._trade, store)

    def close(self) -> None:
        self._over.set()
        for thread in self._threads:
            thread.join(_TICK)

    def _run(self, work: Any, *arguments: Any) -> None:
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()

    def _trade(self, store: Any) -> None:
        keys = [f"posdiff/heartbeat/{rank}" for rank in range(self.ranks)]
        with suppress(RuntimeError):  # the store has gone, which the main thread meets too
            while not self._over.wait(_TICK / 2):
                store.set(keys[self.rank], f"{self._tick} {pulse.count()} {self.wants_data:d}")
                if self._quiet >= _QUIET_BEFORE_ASKING and store.check(keys):
                    self._take_in([Heartbeat(*map(int, text.split())) for text in store.multi_get(keys)])
                self._answered = self._tick

    def _take_in(self, beats: list[Heartbeat]) -> None:
        old = self._news
        self._news = {
            rank: old[rank] if rank in old and old[rank][0] == beat else (beat, self._tick)
            for rank, beat in enumerate(beats)
            if rank != self.rank
        }

    def _judge(self) -> None:
        seen, next_word = None, 0.0
        while not self._over.wait(_TICK):
            self._tick += 1
            if self._quiet:
                with suppress(psutil.Error, AttributeError, OSError):  # some containers keep no such counts
                    self._watch_files()
            life = pulse.count(), sum(beat.pulse for beat, _ in self._news.values())
            self._quiet, seen = self._quiet + 1 if life == seen else 0, life
            if not self._quiet:
                next_word = min(_FIRST_WORD, self.timeout / 2 / _TICK)
            elif self._quiet * _TICK >= self.timeout:
                self._end(HANG_STATUS, f"giving up after train.timeout={self.timeout:g}")
            elif self.stop.signal_number and (self._silent() or self._quiet >= _FIRST_WORD):
                self._end(self.stop.exit_status(self.stop.signal_number), "stopping without a save")
            elif self._quiet >= next_word:
                next_word *= 2
                self._say(self._situation())

    def _watch_files(self) -> None:
        """Downloads, imports and `pipe:` commands report nothing, but they read and write."""
        me = psutil.Process()
        mine, moved = me.io_counters(), -self._watched
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error):
                counts = mine if process is me else process.io_counters()
                moved += counts.read_chars + counts.write_chars
        self._watched += me.io_counters().read_chars - mine.read_chars
        if abs(moved - self._moved) >= _LEAST_BYTES:
            self._moved = moved
            pulse.beat()

    def _silent(self) -> list[int]:
        if self._joined and self.rank and self._tick - self._answered > _SILENT_AFTER:
            return [0]  # it hosts the store
        stale = [rank for rank, (_, since) in self._news.items() if self._tick - since > _SILENT_AFTER]
        return stale if self._quiet > _SILENT_AFTER else []

    def _situation(self) -> str:
        hungry = [rank for rank, (beat, _) in self._news.items() if beat.wants_data] + [self.rank] * self.wants_data
        if not self._joined:
            cause = " for the other ranks to join"
        elif silent := self._silent():
            cause = f" for rank {', '.join(map(str, silent))}, which does not answer"
        else:
            cause = f" for the data of rank {', '.join(map(str, sorted(hungry)))}" if hungry else ""
        return f"{self.doing} has been waiting {self._quiet * _TICK:.0f} s{cause}"

    def _say(self, message: str) -> None:
        """The lowest rank that can. Only errors are shown of any but the first."""
        if set(range(self.rank)) <= set(self._silent()) or not self._joined:
            log.log(logging.ERROR if self.rank else logging.WARNING, message)

    def _end(self, status: int, verdict: str) -> None:
        self._say(f"{self._situation()}; {verdict}. The same command resumes from the last checkpoint")
        if set(range(self.rank)) - set(self._silent()):
            time.sleep(3 * _TICK)  # or a launcher would kill the speaker first
        leave_at_once(status)
