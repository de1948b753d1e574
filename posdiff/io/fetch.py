"""The bytes at a location: a path, an http(s) URL or a `pipe:` command."""

import http.client
import shutil
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from typing import IO

from posdiff.core.errors import InputError, first_line

ATTEMPTS = 5
FIRST_PAUSE = 0.5  # seconds; doubles with each attempt
_TIMEOUT = 60


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def is_local(location: str) -> bool:
    return not is_url(location) and not location.startswith("pipe:")


def fetch(location: str) -> IO[bytes]:
    """A seekable file. Remote data arrives whole first, so that it can be checked before it is used."""
    if is_local(location):
        try:
            return open(location, "rb")
        except OSError as error:
            raise InputError(f"cannot read {location}: {first_line(error)}") from error
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        (_download if is_url(location) else _run_pipe)(location, file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file


def _run_pipe(location: str, file: IO[bytes]) -> None:
    if status := subprocess.run(location.removeprefix("pipe:"), shell=True, stdout=file, check=False).returncode:
        raise InputError(f"{location} ended with status {status}")


def _download(url: str, file: IO[bytes]) -> None:
    for attempt in range(ATTEMPTS):
        try:
            file.seek(0)
            file.truncate()
            with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
                shutil.copyfileobj(response, file)
                if file.tell() < int(response.headers.get("Content-Length", 0)):
                    raise ConnectionError("the connection closed early")
            return
        except (OSError, http.client.HTTPException) as error:
            final = isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in (408, 429)
            if final or attempt == ATTEMPTS - 1:
                raise InputError(f"cannot download {url}: {first_line(error)}") from error
            time.sleep(FIRST_PAUSE * 2**attempt)
