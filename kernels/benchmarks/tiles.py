"""Times the attention kernel's tile shapes on this GPU: python -m benchmarks.tiles [OUT.json]

The quickest that agrees with the twin, for each form, joins those that are already known. Without OUT.json, the result
goes where the kernel reads it, to be committed.
"""

import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.operations import MIXED
from benchmarks.timing import Row, Timer
from posdiff.core.backend import Backend
from posdiff.nn import ops
from posdiff.nn.ragged import Packing
from posdiff_kernels import launch
from posdiff_kernels.tiling import TIMED_LAUNCHES, Launch, launch_name, timed_launches

HEAD_SIZE, HEADS = 64, 12  # of `base`. A head of one chunk adds up in registers, so it may have several stages.
BLOCKS, STAGES = (32, 64, 128), (2, 3)
LEAST_GAIN = 1.03


def tile_rows(timer: Timer) -> Iterator[Row]:
    if timer.device.type == "cuda" and timer.dtype == torch.bfloat16:
        for backward in (False, True):
            yield _sweep(timer, backward)


def _sweep(timer: Timer, backward: bool) -> Row:
    packing = Packing(timer.size([3, 5], None, [2 * size for size in sorted(MIXED * 6)]), timer.device)
    given = torch.randn(3, packing.total, timer.size(1, None, HEADS), HEAD_SIZE, device=timer.device)
    given, form = (
        given.to(timer.dtype).requires_grad_(),
        (launch.target.capability(given), timer.dtype, HEAD_SIZE, backward),
    )
    name, usual = launch_name(*form), Launch.choose(*form)

    def attend(backend: Backend, shape: Launch = usual) -> Tensor:
        timed_launches()[name] = list(shape)
        query, key, value = given.unbind()
        out = ops.attend(query, key, value, packing, backend)
        return torch.autograd.grad(out, given, out.detach())[0] if backward else out

    shapes = {str(list(one := Launch(block, HEAD_SIZE, stages))): one for block, stages in product(BLOCKS, STAGES)}
    others = {label: lambda shape=shape: attend("triton", shape) for label, shape in shapes.items()}
    rows = list(timer.race(name, lambda: attend("triton"), others, lambda: attend("torch"), memory=False))
    gains = {row["peer"]: 1 / row["speedup"] for row in rows if row.get("peer_agrees")}
    best = max((label for label in gains if gains[label] > LEAST_GAIN), key=gains.__getitem__, default=None)
    timed_launches()[name] = list(shapes[best] if best else usual)
    return {"name": "tiles", "gains": gains, "timed_launches": {name: timed_launches()[name]}}


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("this needs a CUDA GPU")
    for found in tile_rows(Timer(torch.device("cuda"), torch.bfloat16, seconds=0.5)):
        print(found)
    Path(sys.argv[1] if sys.argv[1:] else TIMED_LAUNCHES).write_text(json.dumps(timed_launches(), indent=1) + "\n")
