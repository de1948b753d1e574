"""train.profile"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from posdiff.io.console import log
from posdiff.io.staging import staged

_WARM_STEPS = 2  # the first ones allocate, compile and try the kernels


@contextmanager
def profiling(steps: int, steps_left: int, target: Path) -> Iterator[Callable[[], None]]:
    """Yields what to call after each step."""
    if not (steps := min(steps, steps_left)):
        yield lambda: None
        return

    def write(profiler: Any) -> None:
        with staged(target) as staging:
            profiler.export_chrome_trace(str(staging))
        log.info(f"trace of {steps} step(s): {target}")

    schedule = torch.profiler.schedule(wait=0, warmup=min(_WARM_STEPS, steps_left - steps), active=steps, repeat=1)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=write, record_shapes=True) as profiler:
        yield profiler.step
