"""The files of a run."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import filelock

from posdiff.core.errors import InputError, first_line
from posdiff.io.staging import remove_leftovers

MODEL_NAME = "model.safetensors"


class RunFolder:
    def __init__(self, name: str | Path) -> None:
        self.path = path = Path(name).expanduser()
        self.config, self.metrics, self.model = path / "config.yaml", path / "metrics.jsonl", path / MODEL_NAME
        self.resume, self.picture, self.lock = path / "resume", path / "before-after.png", path / ".lock"
        self.trace = path / "profile-trace.json"
        self.spare_model = self.resume / "best.safetensors"  # a copy, as no checkpoint need hold those weights

    def claim(self) -> AbstractContextManager[Any]:
        """Locks the folder until the result is exited. The system frees the lock if we are killed."""
        try:
            self.resume.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.lock).acquire(timeout=0)
        except filelock.Timeout as error:
            raise InputError(f"another job is writing to {self.path}") from error
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {first_line(error)}") from error
        remove_leftovers(self.path)
        remove_leftovers(self.resume)
        return lock

    def rows(self) -> list[dict[str, Any]]:
        """The metrics so far, less a last line that a kill cut short."""
        rows = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            try:
                rows.append(json.loads(line))
            except ValueError:
                break
        return rows
