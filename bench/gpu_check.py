"""Tests, training and benchmarks on one GPU, in under nine minutes. A failure is recorded, and the rest goes on."""

import argparse
import json
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from bench.recipes import recipe
from benchmarks import results
from benchmarks.timing import Row
from posdiff.core.cores import usable_cores
from posdiff.core.errors import first_line
from posdiff_kernels.tiling import TIMED_LAUNCHES, timed_launches

# Compiling kernels takes most of the tests' time, so they run in parts, side by side.
TESTS = {
    "slot_head": ["test_slot_head.py", "test_norm.py"],
    "attention_heads": ["test_attention.py", "-k", "three_backends"],
    "attention_dtypes": ["test_attention.py", "-k", "unfused_form"],
    "attention": ["test_attention.py", "-k", "not three_backends and not unfused_form"],
    "others": [".", *(f"--ignore=test_{name}.py" for name in ("attention", "compile", "slot_head", "norm"))],
}
SUITES = ("busy", "slot_head", "tiles", "attention", "slots", "seams", "models", "ddim", "assignment")
CHECKS_END, BENCHMARKS_END = 240, 520  # seconds from the start
LONGEST_SUITE = 100  # seconds; one that is slow to compile must leave time for the next
LOSS_TOLERANCE = 0.05
_FALLBACKS = ("not using the Triton", "going on without a CUDA graph")


@dataclass
class Check:
    scratch: Path
    small: bool
    shards: str
    began: float

    def run(self, arguments: list[str], until: float, folder: str = ".") -> str:
        """Python's output. It and its children are killed at the deadline, which a rehearsal does not have."""
        left = None if self.small else until - (time.monotonic() - self.began)
        if left is not None and left <= 0:
            raise TimeoutError("there was no time left for it")
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            start_new_session=True,
        ) as process:  # fmt: skip
            try:
                output = process.communicate(timeout=left)[0]
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            print(output[-4000:], file=sys.stderr)
            raise RuntimeError(f"exit status {process.returncode}: {output.strip().rpartition(chr(10))[2]}")
        return output

    def tests(self, arguments: list[str]) -> Row:
        output = self.run(["-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments], CHECKS_END, "tests/kernels")
        return {"result": output.strip().splitlines()[-1]}

    def train(self, name: str, out: str, steps: int, *more: str) -> tuple[str, list[float]]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            launcher = ["-m", "deepspeed.launcher.runner", f"--master_port={free.getsockname()[1]}"]
        # A rate that does not follow train.steps, so that a run in two parts can be compared with a whole one.
        schedule = [f"train.steps={steps}", "train.warmup=0", "train.decay=none", "train.log_every=1"]
        settings = [*recipe(name, self.small, self.shards), *schedule, f"out={self.scratch / out}", *more]
        log = self.run([*launcher, "train.py", *settings], CHECKS_END)
        if fallback := next((line for line in log.splitlines() if any(sign in line for sign in _FALLBACKS)), None):
            raise RuntimeError(fallback.partition("Warning: ")[2])
        rows = map(json.loads, (self.scratch / out / "metrics.jsonl").read_text().splitlines())
        losses = [row["loss"] for row in rows if "loss" in row]
        if len(losses) != steps or None in losses:
            raise RuntimeError(f"steps were skipped: the losses are {losses}")
        return log, losses

    @property
    def steps(self) -> int:
        return 2 if self.small else 10

    def resumed(self, name: str) -> Row:
        self.train(name, name, self.steps)
        log, losses = self.train(name, name, 2 * self.steps)
        if f"resuming from step {self.steps}" not in log:
            raise RuntimeError("the second run did not resume")
        return {"losses": losses}

    def with_twins(self) -> Row:
        return {"losses": self.train("best", "twins", 2 * self.steps, "backend=torch")[1]}

    def suite(self, name: str, out: Path) -> Row:
        options = ["--only", name, "--seconds=0.2", f"--out={out}", "--append", *["--small"] * self.small]
        until = min(BENCHMARKS_END, time.monotonic() - self.began + LONGEST_SUITE)
        print(self.run(["-m", "benchmarks", *options], until))
        return {}


def attempt(name: str, work: Callable[[], Row]) -> Row:
    began = time.monotonic()
    try:
        row = work()
    except Exception as error:
        row = {"failed": "it ran out of time" if isinstance(error, subprocess.TimeoutExpired) else first_line(error)}
    return {"name": name, **row, "seconds": round(time.monotonic() - began, 1)}


def losses_follow(rows: list[Row]) -> Row:
    losses = {row["name"]: row["losses"] for row in rows if "losses" in row}
    if not {"train_best", "train_best_twins"} <= losses.keys():
        raise RuntimeError("one of the two runs failed")
    gap = max(abs(a / b - 1) for a, b in zip(losses["train_best"], losses["train_best_twins"], strict=True))
    return {"largest_gap": gap} | ({} if gap <= LOSS_TOLERANCE else {"failed": "the kernels' losses leave the twins'"})


def targets(rows: list[Row]) -> Iterator[Row]:
    """A target that is missed is no failure. `met` is null if it could not be measured."""
    races = [row for row in rows if "speedup" in row]
    measured = {
        ("share_of_bf16_peak", 0.3): [row["mfu"] for row in rows if row["name"] == "best_step"],
        ("times_pyg", 10): [row["speedup"] for row in races if (row["name"], row["peer"]) == ("denoiser_step", "pyg")],
        ("times_best_torch_attention", 1): [
            row["speedup"]
            for row in races
            if row["name"].startswith(("attention_slots", "attention_mixed")) and row["peer"] != "pyg"
        ],
        ("gpu_busy", 0.8): [row["gpu_busy"] for row in rows if row.get("gpu_busy") is not None],
    }
    for (name, target), values in measured.items():
        least = min(values, default=None)
        yield {"name": f"target_{name}", "target": target, "least": least, "met": least and least >= target}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/gpu.json"), help="a .json file, or its folder")
    parser.add_argument("--shards", default="bundled:train", help="of pictures to train on")
    parser.add_argument("--small", action="store_true", help="rehearse at tiny sizes; the times mean nothing")
    options, began = parser.parse_args(), time.monotonic()
    if options.out.suffix != ".json":
        options.out /= "gpu.json"
    if not torch.cuda.is_available():
        sys.exit("this needs a CUDA GPU; `make test-pretend-cuda` rehearses it without one")
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    card = {"name": "setting", "device": torch.cuda.get_device_name(), "torch": torch.__version__}
    results.write(options.out, [card | {"small": options.small}])

    def record(row: Row) -> None:
        results.append(options.out, row)
        print(results.line(row), flush=True)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(2, usable_cores() // 2)) as pool:
        check = Check(Path(scratch), options.small, options.shards, began)
        jobs: dict[str, Callable[[], Row]] = {
            "train_best": partial(check.resumed, "best"),
            "train_best_twins": check.with_twins,
            "train_paper": partial(check.resumed, "paper"),
        }
        jobs |= {f"tests_{name}": partial(check.tests, arguments) for name, arguments in TESTS.items()}
        for finished in as_completed(pool.submit(attempt, *job) for job in jobs.items()):
            record(finished.result())
        record(attempt("losses_follow_the_twins", lambda: losses_follow(results.read(options.out))))
        for suite in SUITES:  # one at a time, and each in a process that cannot spoil the next
            record(attempt(f"suite_{suite}", partial(check.suite, suite, options.out)))
    for row in targets(results.read(options.out)):
        record(row)
    timed = {name: shape for row in results.read(options.out) for name, shape in row.get("timed_launches", {}).items()}
    options.out.with_name(TIMED_LAUNCHES.name).write_text(json.dumps(timed_launches() | timed, indent=1) + "\n")
    failed = [row["name"] for row in results.read(options.out) if "failed" in row]
    print(f"{options.out}, after {math.ceil(time.monotonic() - began)} s; failed: {', '.join(failed) or 'nothing'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
