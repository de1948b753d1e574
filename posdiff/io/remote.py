"""Remote files through fsspec, with the patience that a run of days needs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from itertools import count
from string import punctuation
from typing import IO, Any
from urllib.parse import quote

from posdiff.core.errors import InputError, first_line
from posdiff.io import pulse
from posdiff.io.console import log

ATTEMPTS = 7  # in a row that bring nothing new
FIRST_PAUSE = 0.5  # seconds; doubles with each of those
PATIENCE = 1800  # seconds of waiting, in all, that a server may ask for
STALL = 60  # seconds without a byte
_CHUNK = 2**20
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}


def _file_system(url: str) -> Any:
    import fsspec

    protocol, options = url.partition("://")[0], dict[str, Any]()
    if protocol in ("http", "https"):
        import aiohttp

        client = {"trust_env": True, "timeout": aiohttp.ClientTimeout(sock_connect=STALL, sock_read=STALL)}
        options = {"encoded": True, "client_kwargs": client}  # encoding it again would break a signature
    try:
        return fsspec.filesystem(protocol, **options)
    except (ImportError, ValueError) as error:
        remedy = f"pip install 'posdiff[{_EXTRAS[protocol]}]'" if protocol in _EXTRAS else first_line(error)
        raise InputError(f"cannot open {url}: {remedy}") from error


def matching(pattern: str) -> list[str]:
    """The files of a store that match a glob. A web server cannot be listed."""
    system = _file_system(pattern)
    try:
        system.invalidate_cache()
        return sorted(map(system.unstrip_protocol, system.glob(pattern)))
    except Exception as error:  # each store raises its own kinds
        raise InputError(f"cannot list {pattern}: {first_line(error)}") from error


@contextmanager
def _opened(system: Any, url: str, start: int) -> Iterator[tuple[IO[bytes], int]]:
    """A stream, and the byte that it starts at: 0 if the server cannot start further on."""
    if not url.startswith(("http://", "https://")):
        with system.open(url) as stream:
            yield stream, stream.seek(start)
        return
    headers = system.kwargs.get("headers", {}) | {"Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={start}-"} if start else {}
    # With a size given, no HEAD is sent: a signed URL refuses it, and its failure would hide Retry-After.
    with system.open(quote(url, safe=punctuation), block_size=0, size=1, headers=headers) as stream:
        stream.read(0)
        yield stream, start if stream.r.status == HTTPStatus.PARTIAL_CONTENT else 0


def download(url: str, file: IO[bytes]) -> None:
    system, furthest, fruitless, waited = _file_system(url), 0, 0, 0.0
    for attempt in count(1):
        try:
            with _opened(system, url, file.tell()) as (stream, start):
                file.truncate(file.seek(start))
                while chunk := stream.read(_CHUNK):
                    file.write(chunk)
                    pulse.beat()
            return
        except Exception as error:  # each store raises its own kinds
            asked = _retry_after(error)
            fruitless = 0 if file.tell() > furthest else fruitless + (not asked)
            furthest, pause = max(furthest, file.tell()), asked or FIRST_PAUSE * 2 ** max(fruitless - 1, 0)
            if _is_final(error) or fruitless >= ATTEMPTS or (waited := waited + asked) > PATIENCE:
                raise InputError(f"cannot download {url}: {_reason(error)}") from None
            log.warning(f"attempt {attempt} at {url} failed ({_reason(error)}); trying again in {pause:g} s")
        with pulse.slow_phase():
            time.sleep(pause)


def _status(error: Exception) -> int:
    return getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", 0)


def _is_final(error: Exception) -> bool:
    if status := _status(error):
        return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in (408, 429)
    return isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | ValueError)


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "404, not found"
    return f"status {_status(error)}" if _status(error) else first_line(error)


def _retry_after(error: Exception) -> float:
    """Seconds that the server asks for, as a number or a date; 0 if it does not."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    value = headers.get("Retry-After", "").strip()
    with suppress(ValueError):
        return max(
            0, int(value) if value.isdecimal() else round(parsedate_to_datetime(value).timestamp() - time.time())
        )
    return 0
