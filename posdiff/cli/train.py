"""posdiff train"""

import os
import sys
from typing import Annotated

import typer

from posdiff.cli.options import RunArguments
from posdiff.core.errors import InputError
from posdiff.io.console import log


def train(
    arguments: RunArguments = None,
    local_rank: Annotated[int, typer.Option("--local_rank", hidden=True)] = 0,  # deepspeed passes it
) -> None:
    """Train a model, or resume its training. Without CONFIG, the demo."""
    if sys.platform != "linux":
        raise InputError("training needs DeepSpeed, which runs on Linux")
    from posdiff.training.stopping import Stopped, StopRequest

    stop = StopRequest()
    stop.listen()

    from posdiff.config.loading import load_run_config
    from posdiff.training.session import launch

    try:
        launch(load_run_config(arguments or []), stop, dedicated=True)
    except Stopped as stopped:
        log.info(str(stopped))
        raise typer.Exit(stop.exit_status(stopped.signal_number)) from stopped
    except InputError as error:
        if os.environ.get("RANK", "0") == "0":
            raise
        stop.give_way()
        raise typer.Exit(2) from error
