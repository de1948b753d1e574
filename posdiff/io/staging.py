"""Output that appears whole or not at all, and the folder for what can be made again."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from posdiff.core.errors import InputError, first_line

STAGING_MARK = ".partial-"
_unfinished: set[Path] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("POSDIFF_CACHE") or platformdirs.user_cache_dir("posdiff")).absolute()


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder; it becomes `target` if the block succeeds."""
    target = Path(os.path.abspath(target))
    staging = target.with_name(f"{STAGING_MARK}{uuid.uuid4().hex[:8]}{target.suffix}")
    new_parents = [parent for parent in target.parents if not parent.exists()]
    _unfinished.add(staging)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield staging
        for path in staging.rglob("*") if staging.is_dir() else [staging]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        staging.replace(target)
    except BaseException as error:
        _remove(staging)
        with suppress(OSError):
            for parent in new_parents:
                parent.rmdir()
        if isinstance(error, OSError):
            raise InputError(f"cannot write {target}: {first_line(error)}") from error
        raise
    finally:
        _unfinished.discard(staging)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_unfinished):
        _remove(path)


def check_free(out: Path, option: str = "--out") -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists; remove it or choose another {option}")


def write_text(target: Path, text: str) -> None:
    with staged(target) as staging:
        staging.write_text(text, encoding="utf-8")


def remove_leftovers(folder: Path) -> None:
    """Deletes what a killed writer left. Only the folder's sole writer may call this."""
    for path in folder.glob(f"{STAGING_MARK}*"):
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
