"""The files of a run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODEL_NAME = "model.safetensors"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, name: str | Path) -> "RunFolder":
        return cls(Path(name).expanduser())

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def model(self) -> Path:
        return self.path / MODEL_NAME

    @property
    def resume(self) -> Path:
        return self.path / "resume"

    @property
    def picture(self) -> Path:
        return self.path / "before-after.png"

    def rows(self) -> list[dict[str, Any]]:
        """The metrics so far, less a last line that a kill cut short."""
        rows = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            try:
                rows.append(json.loads(line))
            except ValueError:
                break
        return rows
