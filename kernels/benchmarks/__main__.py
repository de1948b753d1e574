"""Times posdiff's kernels against their peers, on a GPU if there is one."""

import argparse
import os
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import torch

from benchmarks import results
from benchmarks.timing import Row, Timer
from posdiff.core.errors import first_line
from posdiff.nn.hardware import default_device, device_name, has_fast_bf16, tune_process

_LIBRARIES = {"torch", "triton", "torch-geometric", "scipy", "timm"}
_PRODUCT = {
    "slots": "bench.slots:slot_rows",
    "models": "bench.models:model_rows",
    "startup": "bench.startup:startup_rows",
    "busy": "bench.busy:busy_rows",
}
_KERNELS = {
    "slot_head": "benchmarks.slot_head:slot_head_rows",
    "attention": "benchmarks.operations:attention_rows",
    "ddim": "benchmarks.operations:ddim_rows",
    "seams": "benchmarks.seams:seam_rows",
    "assignment": "benchmarks.assignment:assignment_rows",
    "tiles": "benchmarks.tiles:tile_rows",
}
_ALSO_IN_BF16 = {"slots", "models", "attention", "tiles"}


def _rows(suite: str, timer: Timer) -> Iterator[Row]:
    try:
        yield from resolve_name((_PRODUCT | _KERNELS)[suite])(timer)
    except Exception as error:  # the other suites still run
        yield {"name": suite, "failed": first_line(error)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--models", action="store_true", help="add whole-model rows; needs all of posdiff")
    parser.add_argument("--only", nargs="+", choices=[*_PRODUCT, *_KERNELS], help="run just these suites")
    parser.add_argument("--seconds", type=float, default=1.0, help="to fill with rounds, if a race is quick")
    parser.add_argument("--small", action="store_true", help="rehearse at tiny sizes; the times mean nothing")
    parser.add_argument("--out", type=Path, help="a .json file, written row by row; a plot goes beside it")
    parser.add_argument("--append", action="store_true", help="keep the rows that --out has")
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the memory profiler chatters
    tune_process()
    torch.manual_seed(0)
    device, suites = default_device(), options.only or [*(_PRODUCT if options.models else ()), *_KERNELS]
    versions = {one.name: one.version for one in distributions() if one.name.replace("_", "-") in _LIBRARIES}
    setting = {"device": device_name(device), "threads": torch.get_num_threads(), "versions": versions}
    print(setting)
    rows = []
    if options.out and not options.append:
        results.write(options.out, [])
    for dtype in (torch.float32, torch.bfloat16)[: 1 + has_fast_bf16(device)]:
        suites = [suite for suite in suites if dtype == torch.float32 or suite in _ALSO_IN_BF16]
        if not suites:
            break
        timer = Timer(device, dtype, options.seconds, options.small)
        print(f"\n{dtype}: matrix-product ceiling {timer.ceiling / 1e9:,.0f} GFLOP/s\n{results.HEADER}")
        for row in (row for suite in suites for row in _rows(suite, timer)):
            rows.append(row | setting)
            print(results.line(row), flush=True)
            if options.out:
                results.append(options.out, rows[-1])
    if options.out and find_spec("matplotlib"):
        results.plot(results.read(options.out), options.out.with_suffix(".png"))
    sys.exit(any("failed" in row for row in rows))


if __name__ == "__main__":
    main()
