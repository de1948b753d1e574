"""Trains in processes of their own, as a user would."""

import socket
import subprocess
import sys
from collections.abc import Sequence


def deepspeed(ranks: int, arguments: Sequence[str]) -> str:
    """Returns the standard output."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = [f"--num_accelerators={ranks}", f"--master_port={free.getsockname()[1]}"]
    command = [sys.executable, "-m", "deepspeed.launcher.runner", *options, *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(ran.stderr[-4000:])
    return ran.stdout
