"""Times posdiff's kernels against their peers, on a GPU if there is one."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks import results
from benchmarks.operations import attention_rows, ddim_rows
from benchmarks.timing import Row, Track
from posdiff.hardware import default_device, device_name, has_fast_bf16, tune_process

_LIBRARIES = {"torch", "triton", "torch-geometric", "scipy", "timm"}


def suites(track: Track, models: bool) -> Iterator[Callable[[Track], Iterator[Row]]]:
    if models:
        from benchmarks.models import model_rows

        yield model_rows
    yield attention_rows
    if track.dtype != torch.float32:
        return
    yield ddim_rows
    if find_spec("posdiff_kernels._C") and find_spec("scipy"):
        from benchmarks.assignment import assignment_rows

        yield assignment_rows
    else:
        print("leaving out assignment: it needs SciPy and `python setup.py build_ext --inplace`", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--models", action="store_true", help="add whole-model rows; needs all of posdiff")
    parser.add_argument("--seconds", type=float, default=1.0, help="to fill with rounds, if a race is quick")
    parser.add_argument("--out", type=Path, help="a .json file for the rows; a plot goes beside it")
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the memory profiler chatters
    tune_process()
    torch.manual_seed(0)
    device = default_device()
    versions = {one.name: one.version for one in distributions() if one.name.replace("_", "-") in _LIBRARIES}
    setting = {"device": device_name(device), "threads": torch.get_num_threads(), "versions": versions}
    print(setting)
    rows = []
    for dtype in (torch.float32, torch.bfloat16)[: 1 + has_fast_bf16(device)]:
        track = Track(device, dtype, options.seconds)
        print(f"\n{dtype}: matrix-product ceiling {track.ceiling / 1e9:,.0f} GFLOP/s\n{results.HEADER}")
        for suite in suites(track, options.models):
            for row in suite(track):
                rows.append(row | setting)
                print(results.line(row), flush=True)
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(rows, indent=1))
        if find_spec("matplotlib"):
            results.plot(rows, options.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
