"""Remote files through fsspec, with the patience that a run of days needs."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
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
_CHUNK, _SPAN_CHUNK = 2**20, 2**24  # a store gets a request for each of the second
_GRPC_SWITCH = "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}


@contextmanager
def _without_grpc() -> Iterator[None]:
    """gcsfs reads this as it is imported. Its gRPC threads would crash loader workers that are forked later."""
    is_ours = _GRPC_SWITCH not in os.environ
    os.environ.setdefault(_GRPC_SWITCH, "false")
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop(_GRPC_SWITCH, None)


def _file_system(url: str) -> Any:
    import fsspec

    protocol, options = url.partition("://")[0], dict[str, Any]()
    if protocol in ("http", "https"):
        import aiohttp

        client = {"trust_env": True, "timeout": aiohttp.ClientTimeout(sock_connect=STALL, sock_read=STALL)}
        options = {"encoded": True, "client_kwargs": client}  # encoding it again would break a signature
    try:
        with _without_grpc():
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
def _opened(system: Any, url: str, start: int, stop: int | None) -> Iterator[tuple[IO[bytes], int, str | None]]:
    """A stream; the byte that it starts at, which is 0 if the server cannot start further on; and the version."""
    if not url.startswith(("http://", "https://")):
        # The Hub counts requests, and would get one for each block. For a span, nothing may be read ahead.
        options: Any = (
            {"cache_type": "none"} if stop else {"block_size": 0} if url.startswith("hf://") and not start else {}
        )
        with system.open(url, **options) as stream:
            yield stream, start and stream.seek(start), None if stop else system.ukey(url)
        return
    headers = system.kwargs.get("headers", {}) | {"Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if start or stop else {}
    # With a size given, no HEAD is sent: a signed URL refuses it, and its failure would hide Retry-After.
    with system.open(quote(url, safe=punctuation), block_size=0, size=1, headers=headers) as stream:
        stream.read(0)
        version = stream.r.headers.get("ETag") or stream.r.headers.get("Last-Modified")
        version = version and f"{version} {stream.r.headers.get('Content-Length')}"
        yield stream, start if stream.r.status == HTTPStatus.PARTIAL_CONTENT else 0, version


def remote_version(url: str) -> str | None:
    with suppress(Exception), _opened(_file_system(url), url, 0, None) as (_, _, version):  # a download names the fault
        return version
    return None


def download(url: str, file: IO[bytes], span: range | None = None) -> str | None:
    """Each byte goes to its own place in the file. Returns the version, if the store has any."""
    import tenacity

    system, backoff = _file_system(url), tenacity.wait_exponential(FIRST_PAUSE)
    furthest, stop = (file.seek(span.start), span.stop) if span else (0, None)

    def count_anew_after_progress(state: Any) -> None:
        nonlocal furthest
        if file.tell() > furthest:
            furthest, state.attempt_number = file.tell(), 1

    try:
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and not _is_final(error)),
            after=count_anew_after_progress,
            wait=lambda state: _retry_after(state) or backoff(state),
            stop=lambda state: (
                state.idle_for + state.upcoming_sleep > PATIENCE
                or (state.attempt_number >= ATTEMPTS and not _retry_after(state))
            ),
            before_sleep=partial(_warn, url),
            sleep=pulse.pause,
            reraise=True,
        ):
            with attempt, _opened(system, url, file.tell(), stop) as (stream, start, version):
                file.truncate(file.seek(start))
                while chunk := stream.read(min(_SPAN_CHUNK, stop - file.tell()) if stop else _CHUNK):
                    file.write(chunk)
                    pulse.beat()
    except Exception as error:  # each store raises its own kinds
        raise InputError(f"cannot download {url}: {_reason(error)}") from None
    return version


def _warn(url: str, state: Any) -> None:
    reason = _reason(state.outcome.exception())
    log.warning(
        f"attempt {state.attempt_number} at {url} failed ({reason}); trying again in {state.upcoming_sleep:g} s"
    )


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


def _retry_after(state: Any) -> float:
    """Seconds that the server asks for, as a number or a date; 0 if it does not."""
    error = state.outcome.exception()
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    window = re.search(r"\bt=(\d+)", headers.get("RateLimit", "")) if _status(error) == 429 else None  # the Hub's way
    value = headers.get("Retry-After", str(int(window[1]) + 1) if window else "").strip()
    with suppress(ValueError):
        return max(
            0, int(value) if value.isdecimal() else round(parsedate_to_datetime(value).timestamp() - time.time())
        )
    return 0
