"""Writes splits as shards: on every core, reproducibly, and whole or not at all.

Finished jobs wait in a hidden folder beside the output, where a later run, or the other tasks of an array, find them.
"""

import multiprocessing
import os
import shutil
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import filelock

from posdiff.core.cores import usable_cores
from posdiff.core.errors import InputError, first_line
from posdiff.io import index
from posdiff.io.console import log, tracked
from posdiff.io.pack import job
from posdiff.io.pack.spool import Spool
from posdiff.io.shards import Shard, write_manifest
from posdiff.io.staging import check_free, staged

SHARD_SAMPLES = 500


class Part(NamedTuple):
    """Of the work, for one of several processes that share a file system."""

    number: int = 0
    parts: int = 1


class Packed(NamedTuple):
    samples: int
    dropped: Counter[str]


def write_splits(
    spool: Spool,
    splits: Sequence[str],
    out: Path,
    task: str,
    shard_samples: int = SHARD_SAMPLES,
    part: Part = Part(),  # noqa: B008
) -> dict[str, Packed] | None:
    """Each split goes into the folder of its name below `out`; the split "" into `out` itself.

    None if other parts have yet to finish: the last one makes the output.
    """
    check_free(out)
    out = Path(os.path.abspath(out))
    work, new_parents = out.with_name(f".{out.name}.packing"), [one for one in out.parents if not one.exists()]
    try:
        work.mkdir(parents=True, exist_ok=True)
        names = _run_jobs(spool, splits, shard_samples, part, work)
        with filelock.FileLock(work / "lock"):
            (work / f"part-{part.number}-of-{part.parts}").touch()
            if len(list(work.glob(f"part-*-of-{part.parts}"))) < part.parts:
                return None
            with staged(out) as staging:
                packed = {split: _publish(spool, split, names[split], work, staging, task) for split in splits}
    except OSError as error:  # such as a full disk, after which the same command goes on
        raise InputError(f"cannot write {out}: {first_line(error)}") from error
    except InputError as error:
        if part.parts == 1 and not isinstance(error.__cause__, OSError | BrokenProcessPool):
            shutil.rmtree(work, ignore_errors=True)
            with suppress(OSError):
                for parent in new_parents:
                    parent.rmdir()
        raise
    shutil.rmtree(work, ignore_errors=True)
    return packed


def _jobs(spool: Spool, split: str, size: int) -> Iterator[job.Job]:
    items = spool.items_of(split)
    for first in count(0, size):
        if not (some := list(islice(items, size))):
            return
        yield job.Job(first, some)


def _run_jobs(spool: Spool, splits: Sequence[str], size: int, part: Part, work: Path) -> dict[str, list[str]]:
    """This part's. Returns the names of all, by split."""
    total = sum(-(-spool.count(split) // size) for split in splits)
    processes = max(1, min(usable_cores(), -(-total // part.parts)))
    threads, names = max(1, usable_cores() // processes), {split: list[str]() for split in splits}
    jobs = ((split, one) for split in splits for one in _jobs(spool, split, size))
    pool, running, found = ProcessPoolExecutor(processes, initializer=_end_with_the_parent), deque[Future[None]](), 0
    try:
        for number, (split, one) in enumerate(tracked(jobs, "packing shard", total)):
            names[split].append(name := one.name)
            if number % part.parts != part.number:
                continue
            if job.receipt_of(name, work):
                found += 1
            elif processes == 1:
                job.run(one, name, work, threads)
            else:
                running.append(pool.submit(job.run, one, name, work, threads))
            if len(running) > 2 * processes:
                running.popleft().result()
        while running:
            running.popleft().result()
    except BrokenProcessPool as error:
        raise InputError("a process was killed, perhaps for lack of memory; the same command goes on") from error
    finally:
        for process in list(pool._processes.values()) if running else ():
            process.kill()
        pool.shutdown(cancel_futures=True)
    if found:
        log.info(f"{found} shard(s) were kept from an earlier run")
    return names


def _end_with_the_parent() -> None:
    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _publish(spool: Spool, split: str, names: Sequence[str], work: Path, staging: Path, task: str) -> Packed:
    (folder := staging / split).mkdir(parents=True)
    shards, dropped = list[Shard](), Counter[str]()
    for name in names:
        if (receipt := job.receipt_of(name, work)) is None:
            raise InputError("the parts were given different inputs or options; run them all again with the same")
        dropped += receipt.dropped
        spool.note_fingerprints(split, receipt.fingerprints)
        for warning in receipt.warnings:
            log.warning(warning)
        for shard in receipt.shards:
            shards.append(shard._replace(location=f"shard-{len(shards):06d}.tar"))
            for ending in ("", index.ENDING):
                (work / (shard.location + ending)).replace(folder / (shards[-1].location + ending))
    if not shards:
        reasons = "".join(f"; dropped {count}: {reason}" for reason, count in dropped.items())
        raise InputError(f"{f'the split {split!r}' if split else 'the input'} has no usable samples{reasons}")
    write_manifest(folder, task, shards, dict(dropped))
    return Packed(sum(shard.samples for shard in shards), dropped)
