"""The bytes at a location: a path, a URL or a `pipe:` command."""

import os
import re
import subprocess
import tempfile
from typing import IO

from posdiff.core.errors import InputError, first_line, without_secrets
from posdiff.io.remote import download, remote_version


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


def fetch(location: str, span: range | None = None) -> IO[bytes]:
    """A seekable file, with at least the bytes of `span` in their places. Remote data arrives before it is used."""
    return fetch_with_version(location, span)[0]


def fetch_with_version(location: str, span: range | None = None) -> tuple[IO[bytes], str | None]:
    if is_local(location):
        try:
            return open(location, "rb"), version_of(location)
        except OSError as error:
            raise InputError(f"cannot read {location}: {first_line(error)}") from error
    file, version = tempfile.TemporaryFile(), None  # noqa: SIM115
    try:
        if is_url(location):
            version = download(location, file, span)
        else:
            _run_pipe(location, file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file, version


def version_of(location: str) -> str | None:
    """What changes whenever the bytes do, if anything is known to."""
    if not is_local(location):
        return remote_version(location) if is_url(location) else None
    status = os.stat(location)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _run_pipe(location: str, file: IO[bytes]) -> None:
    if status := subprocess.run(location.removeprefix("pipe:"), shell=True, stdout=file, check=False).returncode:
        raise InputError(f"the command of {without_secrets(location)} ended with status {status}")
