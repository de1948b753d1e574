"""What the leader writes into a run folder as training goes: metrics.jsonl and TensorBoard."""

import html
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import filelock
import numpy as np
from PIL import Image

from posdiff.core.errors import InputError, first_line
from posdiff.io.run_folder import RunFolder
from posdiff.io.staging import remove_leftovers, write_text


def claim(folder: RunFolder) -> AbstractContextManager[Any]:
    """Locks the folder until the result is exited. The system frees the lock if we are killed."""
    try:
        folder.resume.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.path / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(f"another job is writing to {folder.path}") from error
    except OSError as error:
        raise InputError(f"cannot write to {folder.path}: {first_line(error)}") from error
    remove_leftovers(folder.path)
    remove_leftovers(folder.resume)
    return lock


class RunLog:
    def __init__(self, folder: RunFolder, step: int, validated: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Whatever came after the checkpoint is about to happen again.
        kept = [row for row in folder.rows() if row["step"] <= (step if "loss" in row else validated)]
        write_text(folder.metrics, "".join(json.dumps(row) + "\n" for row in kept))
        self.folder = folder
        self.board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=step + 1)

    def write(self, step: int, values: Mapping[str, Any]) -> None:
        try:
            with self.folder.metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **values}) + "\n")
            for name, value in values.items():
                if isinstance(value, dict):
                    self._write_summary(name, value, step)
                elif value is not None:
                    self.board.add_scalar(name, value, step)
        except OSError as error:
            raise InputError(f"cannot write to {self.folder.path}: {first_line(error)}") from error

    def _write_summary(self, split: str, summary: Mapping[str, Any], step: int) -> None:
        for case, result in summary.items():
            for metric, estimate in result["metrics"].items():
                self.board.add_scalar(f"{split}/{metric}/{case}", estimate["mean"], step)

    def show(self, step: int, sample: Image.Image | list[str]) -> None:
        if isinstance(sample, Image.Image):
            self.board.add_image("sample", np.asarray(sample.convert("RGB")), step, dataformats="HWC")
        else:
            self.board.add_text("sample", "<pre>" + html.escape("\n".join(sample)) + "</pre>", step)

    def close(self) -> None:
        self.board.close()
