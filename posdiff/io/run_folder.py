"""The files of a run."""

import json
from pathlib import Path
from typing import Any

MODEL_NAME = "model.safetensors"


class RunFolder:
    def __init__(self, name: str | Path) -> None:
        self.path = path = Path(name).expanduser()
        self.config, self.metrics, self.model = path / "config.yaml", path / "metrics.jsonl", path / MODEL_NAME
        self.resume, self.picture, self.lock = path / "resume", path / "before-after.png", path / ".lock"

    def rows(self) -> list[dict[str, Any]]:
        """The metrics so far, less a last line that a kill cut short."""
        rows = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            try:
                rows.append(json.loads(line))
            except ValueError:
                break
        return rows
