"""The bytes at a location: a path, a URL or a `pipe:` command."""

import re
import subprocess
import tempfile
from typing import IO

from posdiff.core.errors import InputError, first_line
from posdiff.io.remote import download


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9]+://", location))


def is_local(location: str) -> bool:
    return not is_url(location) and not location.startswith("pipe:")


def split_query(location: str) -> tuple[str, str]:
    """A web address, and its "?token=...". Elsewhere a question mark is part of the name."""
    address, mark, query = location.partition("?")
    return (address, mark + query) if location.startswith(("http://", "https://")) else (location, "")


def inside(folder: str, name: str) -> str:
    address, query = split_query(folder)
    return f"{address.rstrip('/')}/{name}{query}"


def fetch(location: str) -> IO[bytes]:
    """A seekable file. Remote data arrives whole first, so that it can be checked before it is used."""
    if is_local(location):
        try:
            return open(location, "rb")
        except OSError as error:
            raise InputError(f"cannot read {location}: {first_line(error)}") from error
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        (download if is_url(location) else _run_pipe)(location, file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file


def _run_pipe(location: str, file: IO[bytes]) -> None:
    if status := subprocess.run(location.removeprefix("pipe:"), shell=True, stdout=file, check=False).returncode:
        raise InputError(f"{location} ended with status {status}")
