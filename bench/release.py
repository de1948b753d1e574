"""The seam head's training step and solves, against release 0.1.0 in a process of its own."""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import Contender, Row, Track

RELEASE = "d0ec8af"
ROOT = Path(__file__).parents[1]
ARCHIVE = ROOT / "build/carry/release.tar"  # so that it can travel to a machine without the repository's history


def release_at_hand() -> bool:
    """A shallow clone, or a download, has no history."""
    lookup = ["git", "cat-file", "-e", RELEASE]
    return ARCHIVE.exists() or subprocess.run(lookup, cwd=ROOT, capture_output=True, check=False).returncode == 0


def archive_release() -> Path:
    ARCHIVE.parent.mkdir(parents=True, exist_ok=True)
    ARCHIVE.write_bytes(subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT))
    return ARCHIVE


def built_release() -> Path:
    folder = ROOT / "build/release"
    if not list(folder.glob("kernels/posdiff_kernels/_C*.so")):
        with tarfile.open(ARCHIVE if ARCHIVE.exists() else archive_release()) as archive:
            archive.extractall(folder, filter="data")
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(build, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder


@contextmanager
def _worker(checkout: Path) -> Iterator[Any]:
    path = os.pathsep.join([str(checkout), str(checkout / "kernels"), os.environ.get("PYTHONPATH", "")])
    command, env = [sys.executable, "-P", str(ROOT / "bench/release_worker.py")], os.environ | {"PYTHONPATH": path}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(*job: Any) -> Any:
            assert process.stdin and process.stdout  # noqa: PT018
            print(json.dumps(job), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        if not Path(ask("home")).is_relative_to(checkout / "posdiff"):
            raise RuntimeError(f"the worker did not import the posdiff of {checkout}")
        yield ask


def release_rows(track: Track) -> Iterator[Row]:
    if not release_at_hand():
        print(f"no rows against the release: this checkout lacks commit {RELEASE}")
        return
    jobs = {
        "seam_step": ("steps", *track.size((1, 1), (300, 4), (4096, 4))),
        "seam_solve_144": ("solve", track.size(3, 12, 12)),
        "seam_solve_625": ("solve", track.size(4, 25, 25)),
    }
    with _worker(ROOT) as ours, _worker(built_release()) as theirs:
        for name, job in jobs.items():
            release: Contender = partial(theirs, *job)
            yield from track.race(
                name, partial(ours, *job), {"release": release}, release, memory=False, least_rounds=7
            )


if __name__ == "__main__":
    print(built_release() if sys.argv[1:] == ["build"] else archive_release())
