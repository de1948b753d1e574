"""A posdiff command in a separate process, for its time and memory."""

import subprocess
import sys
from typing import NamedTuple

# A child starts with its parent's peak, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mib: float  # of its largest process


def cost_of(*arguments: object) -> Cost:
    command = [sys.executable, "-c", _WATCHER, sys.executable, "-m", "posdiff", *map(str, arguments)]
    seconds, kib = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return Cost(float(seconds), int(kib) / 2**10)
