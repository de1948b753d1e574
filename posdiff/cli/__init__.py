"""The command line: argument parsing and printing only. Commands import what they need when they run."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from posdiff import __version__
from posdiff.cli import evaluate, inspect, pack, puzzles, sequences, train
from posdiff.core.errors import InputError
from posdiff.io.console import printable, show_notes

app = typer.Typer(
    help="Puts unordered sets in order: jigsaw pieces, sentences and image-caption stories.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(pack.app, name="pack")
for command in (
    puzzles.solve, puzzles.scramble, sequences.order, train.train, evaluate.evaluate, evaluate.compare,
    evaluate.report, evaluate.calibrate, sequences.vote, evaluate.export, inspect.config, inspect.plan,
    inspect.doctor,
):  # fmt: skip
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"posdiff {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    plugins: Annotated[list[str] | None, typer.Option(help="A Python file of your own parts. Repeatable.")] = None,
) -> None:
    for file in plugins or []:
        from posdiff.config.plugins import load_plugins

        load_plugins(file)


def _unwind(signal_number: int, _frame: object) -> None:
    """Left to the system, TERM would leave half-made files behind."""
    sys.exit(128 + signal_number)


def main(arguments: Sequence[str] | None = None) -> None:
    show_notes()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that lack a character
    if not sys.warnoptions:
        warnings.simplefilter("ignore", FutureWarning)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads and forked loaders deadlock
    before = signal.signal(signal.SIGTERM, _unwind)
    try:
        app(arguments, prog_name="posdiff")
    except (InputError, ConnectionError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if signal.getsignal(signal.SIGTERM) is _unwind:  # training listens until the very end
            signal.signal(signal.SIGTERM, before)
