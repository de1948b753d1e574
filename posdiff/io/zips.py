"""A zip file, wherever a folder would do."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_ZIP_BYTES, MAX_ZIP_FILES, check_limit


def is_folder(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, path.name)).mkdir()
        try:
            _extract(path, folder)
            yield folder
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from error


def _extract(path: Path, folder: Path) -> None:
    """zipfile keeps every name inside the folder, makes no links, and reads no more than a file's stated size."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = [one for one in archive.infolist() if not one.is_dir()]
            check_limit(len(files), MAX_ZIP_FILES, f"files in {path}")
            check_limit(sum(one.file_size for one in files), MAX_ZIP_BYTES, f"bytes in {path}, once unpacked,")
            if len({archive.extract(one, folder) for one in files}) < len(files):
                raise InputError(f"{path} holds several files of one name")
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        cause = "it needs a password; unpack it first" if "password" in str(error) else first_line(error)
        raise InputError(f"cannot read {path}: {cause}") from error
