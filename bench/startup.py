"""`posdiff solve` from start to finish, against Python importing torch and doing nothing."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, Timer
from posdiff.io.bundled import photograph


def startup_rows(timer: Timer) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str) -> int:
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
            return 1  # as there is nothing to compare

        posdiff = partial(python, "-m", "posdiff")
        posdiff("scramble", str(photograph("coffee.png")), "--grid=12x12", "--piece=32", "--out=mixed.png")
        for model in ("puzzle", "gallagher", "paikin-tal"):
            solve = partial(posdiff, "solve", "mixed.png", f"--model={model}", "--out=solved.png")
            peers = {"import_torch": partial(python, "-c", "import torch")}
            yield from timer.race(f"startup_{model}", solve, peers, memory=False, least_rounds=7)
