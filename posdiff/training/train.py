"""posdiff.train: training inside a user's own program, which is left as it was found."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from posdiff.config.loading import DEMO, run_config
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.training.session import launch
from posdiff.training.stopping import Stopped, StopRequest

_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "GLOO_SOCKET_IFNAME", "DS_ACCELERATOR")


def train(config: str | Path = DEMO, overrides: Sequence[str] = ()) -> Path:
    """Trains, or resumes, as `posdiff train` does, and returns the run folder. Ctrl-C saves before it raises.

    Args:
        config: a YAML file, or a bundled name such as "puzzle/cpu".
        overrides: key=value changes to it.
    """
    resolved, stop = run_config(str(config), overrides), StopRequest()
    with _process_restored(), stop.on_ctrl_c():
        try:
            launch(resolved, stop, dedicated=False)
        except Stopped as stopped:
            raise KeyboardInterrupt(str(stopped)) from None
    return RunFolder(resolved.out).path


@contextmanager
def _process_restored() -> Iterator[None]:
    variables = {name: os.environ.get(name) for name in _VARIABLES}
    deterministic, threads = torch.are_deterministic_algorithms_enabled(), torch.get_num_threads()
    memory: Any = torch.utils.deterministic
    fills_memory, level = memory.fill_uninitialized_memory, log.level
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)):
            yield
    finally:
        torch.use_deterministic_algorithms(deterministic)
        torch.set_num_threads(threads)
        memory.fill_uninitialized_memory = fills_memory
        log.setLevel(level)
        for name, value in variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
