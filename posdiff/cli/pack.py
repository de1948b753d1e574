"""posdiff pack: a command for each task, with the options of that task's reader and those that all share."""

import inspect
import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from posdiff import registry
from posdiff.cli.options import Encoding
from posdiff.core.errors import InputError
from posdiff.io.console import printable
from posdiff.io.pack.item import Item

if TYPE_CHECKING:
    from posdiff.io.pack.spool import Spool
    from posdiff.io.pack.writer import Packed


class _Tasks(TyperGroup):
    def list_commands(self, _context: Any) -> list[str]:
        return [kind for kind in registry.kinds("tasks") if kind != "any"]

    def get_command(self, context: Any, name: str) -> Any:
        if name not in self.list_commands(context):
            return None
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(name)(_command(name, registry.part_class("tasks", name).model_construct().packer()))
        return typer.main.get_command(alone)


app = typer.Typer(cls=_Tasks, help="Pack data into WebDataset shards.", no_args_is_help=True, rich_markup_mode=None)


def _command(task: str, read: Callable[..., Iterable[Item]]) -> Callable[..., None]:
    of_the_reader, shared = inspect.signature(read).parameters, list(inspect.signature(_pack).parameters.values())[3:]

    def command(**given: Any) -> None:
        items = lambda: read(**{name: given[name] for name in of_the_reader})  # noqa: E731
        _pack(task, items, given.get("skip_bad"), **{one.name: given[one.name] for one in shared})

    parameters = ({**of_the_reader} | {one.name: one for one in shared}).values()
    command.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])  # type: ignore[attr-defined]
    command.__doc__ = read.__doc__
    return command


def _pack(
    task: str,
    read: Callable[[], Iterable[Item]],
    skip_bad: bool | None,
    out: Annotated[Path, typer.Option(help="A new folder for the shards; splits go into folders within it.")],
    split: Annotated[str | None, typer.Option(help="Shares, such as 0.8,0.1,0.1 or train=9,val=1.")] = None,
    seed: Annotated[int, typer.Option(help="Of --split.")] = 0,
    in_order: Annotated[bool, typer.Option("--in-order", help="Make --split follow the order of the input.")] = False,
    lists: Annotated[
        list[str] | None, typer.Option("--list", help="SPLIT=FILE of names, one a line. Repeatable.")
    ] = None,
    against: Annotated[list[str] | None, typer.Option(help="Other shards to report overlap with. Repeatable.")] = None,
    shard_samples: Annotated[int, typer.Option(min=1, help="The most samples in a shard.")] = 500,
    part: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Do part I, from 0, of N that run side by side, as in a SLURM array."),
    ] = None,
    encoding: Encoding = None,
) -> None:
    from posdiff.io.pack import splits, writer
    from posdiff.io.pack.spool import Spool
    from posdiff.io.shards import metadata
    from posdiff.io.sources import open_source
    from posdiff.io.staging import check_free

    if split and lists:
        raise InputError("give --split or --list, not both")
    if not (numbers := re.fullmatch(r"(\d{1,6})/(\d{1,6})", part or "0/1")) or int(numbers[1]) >= int(numbers[2]):
        raise InputError(f"--part takes I/N, with I from 0 to N - 1, such as 3/16; not {part!r}")
    check_free(out)
    shares, files = splits.parse_shares(split) if split else {}, splits.parse_lists(lists or [])
    others = {name: open_source(name, task) for name in against or []}
    try:
        with closing(Spool(read())) as spool:
            if shares:
                splits.split_by_shares(spool, shares, None if in_order else seed)
            elif files:
                splits.split_by_lists(spool, files, encoding, skip_bad)
            else:
                spool.assign("", range(1, spool.size + 1))
            names, share = [*shares, *files] or [""], writer.Part(*map(int, numbers.groups()))
            if (packed := writer.write_splits(spool, names, out, task, shard_samples, share)) is None:
                return print(printable(f"part {part} is done; {out} appears when the others are"))
            for name, source in others.items():
                spool.note_fingerprints(f"/{name}", (metadata(record).get("fingerprint") for record in source))
            _report(spool, packed, {name: str(out / name) for name in packed} | {f"/{name}": name for name in others})
    except sqlite3.OperationalError as error:
        raise InputError(
            f"cannot keep the input in a temporary file: {error}. Set TMPDIR to where there is room"
        ) from error


def _report(spool: "Spool", packed: dict[str, "Packed"], shown: dict[str, str]) -> None:
    for name, result in packed.items():
        print(printable(f"{shown[name]}: {result.samples} samples"))
        for reason, count in result.dropped.most_common():
            print(f"  dropped {count}: {reason}")
    if unlisted := spool.unassigned():
        print(f"dropped {unlisted}: in no list")
    for first, second in combinations(shown, 2):
        if first in packed:
            print(printable(f"overlap of {shown[first]} and {shown[second]}: {spool.overlap(first, second)} samples"))
