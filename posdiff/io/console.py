"""Tables; and on standard error, notes and progress: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from posdiff.core.errors import without_secrets
from posdiff.io import pulse

T = TypeVar("T")

SECONDS_BETWEEN_LINES = 15

# Silent in a library user's program unless they configure logging; the command line shows it.
log = logging.getLogger("posdiff")
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_bar_showing = False


def _hide_secrets(record: logging.LogRecord) -> bool:
    """On the logger, so that it also covers a library user's own handlers."""
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


log.addFilter(_hide_secrets)


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(
        repr(char)[1:-1] if (char < " " and char != "\n") or "\x7f" <= char <= "\x9f" else char for char in text
    )


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        _console.print(prefix + printable(record.getMessage()))


def show_notes() -> None:
    log.handlers = [_NoteHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, detail)`."""
    global _bar_showing
    if _bar_showing or total == 1 or not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield _line_printer(label, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=_console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total, completed=done, detail="")
        _bar_showing = True

        def update(done: int, detail: str) -> None:
            pulse.beat()
            bar.update(task, completed=done, detail=detail)

        try:
            yield update
        finally:
            _bar_showing = False


def _line_printer(label: str, total: int | None) -> Callable[[int, str], None]:
    last = time.monotonic()

    def update(done: int, detail: str) -> None:
        nonlocal last
        pulse.beat()
        if time.monotonic() - last >= SECONDS_BETWEEN_LINES and total != 1:
            last = time.monotonic()
            log.info(f"{label} {done}{'' if total is None else f'/{total}'} {detail}".rstrip())

    return update


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    with progress(label, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, "")


def aligned(rows: Sequence[Sequence[str]]) -> str:
    table, plain = Table.grid(padding=(0, 2)), Console(width=10_000, color_system=None)
    for row in rows:
        table.add_row(*map(Text, row))
    with plain.capture() as captured:
        plain.print(table)
    return "\n".join(map(str.rstrip, captured.get().splitlines()))
