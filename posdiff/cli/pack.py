"""posdiff pack"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from posdiff.cli.options import Encoding
from posdiff.core.errors import InputError
from posdiff.io.console import printable
from posdiff.io.pack.item import Item
from posdiff.sequence.readers import Layout

app = typer.Typer(help="Pack data into WebDataset shards.", no_args_is_help=True, rich_markup_mode=None)

Out = Annotated[Path, typer.Option(help="A new folder for the shards; splits go into folders within it.")]
Split = Annotated[str | None, typer.Option(help="Shares, such as 0.8,0.1,0.1 or train=9,val=1.")]
Seed = Annotated[int, typer.Option(help="Of --split.")]
InOrder = Annotated[bool, typer.Option("--in-order", help="Make --split follow the order of the input.")]
Lists = Annotated[list[str] | None, typer.Option("--list", help="SPLIT=FILE of names, one a line. Repeatable.")]
Against = Annotated[list[str] | None, typer.Option(help="Other shards to report overlap with. Repeatable.")]
ShardSamples = Annotated[int, typer.Option(min=1, help="The most samples in a shard.")]
MaxSide = Annotated[int | None, typer.Option(min=8, help="Scale larger images down to this many px.")]
Output = namedtuple("Output", "out split seed lists against shard_samples encoding")


@app.command()
def puzzle(
    sources: Annotated[list[Path], typer.Argument(help="A folder of images, or Parquet or JSON Lines files.")],
    out: Out,
    split: Split = None,
    seed: Seed = 0,
    in_order: InOrder = False,
    lists: Lists = None,
    against: Against = None,
    shard_samples: ShardSamples = 500,
    max_side: MaxSide = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Count unreadable or absent images.")] = False,
    column: Annotated[str | None, typer.Option(help="Of the images, in Parquet or JSON Lines.")] = None,
    encoding: Encoding = None,
) -> None:
    """Pictures to cut into puzzles."""
    from posdiff.io.datasets import JSON_ENDINGS, PARQUET_ENDINGS
    from posdiff.io.pack.picture_tables import table_items
    from posdiff.io.pack.pictures import picture_items

    def read() -> list[Item]:
        if all(path.suffix.lower() in (*PARQUET_ENDINGS, *JSON_ENDINGS) and not path.is_dir() for path in sources):
            return table_items(sources, column, max_side, skip_bad, encoding)
        if len(sources) > 1 or column:
            raise InputError("give one folder of images; or Parquet or JSON Lines files, which --column is for")
        return picture_items(sources[0], max_side, skip_bad)

    output = Output(out, split, None if in_order else seed, lists, against, shard_samples, encoding)
    _pack("puzzle", read, output, skip_bad)


@app.command()
def sentences(
    files: Annotated[list[Path], typer.Argument(help="Plain text, CSV, TSV, JSON Lines or Parquet.")],
    out: Out,
    split: Split = None,
    seed: Seed = 0,
    in_order: InOrder = False,
    lists: Lists = None,
    against: Against = None,
    shard_samples: ShardSamples = 500,
    first: Annotated[int | None, typer.Option(min=2, help="Keep only the first so many sentences of a text.")] = None,
    language: Annotated[str, typer.Option(help="Of prose that has to be split into sentences.")] = "en",
    layout: Annotated[Layout | None, typer.Option(help="Of the files, in place of what their endings say.")] = None,
    column: Annotated[str | None, typer.Option(help="Of the text: a name, a number from 1, or several.")] = None,
    encoding: Encoding = None,
) -> None:
    """Texts, in whichever layout they come."""
    from posdiff.sequence.readers.texts import text_items

    output = Output(out, split, None if in_order else seed, lists, against, shard_samples, encoding)
    _pack("sentences", lambda: text_items(files, first, language, encoding, layout, column), output)


@app.command()
def story(
    annotations: Annotated[Path, typer.Argument(metavar="SIS.json", help="VIST's story-in-sequence layout.")],
    images: Annotated[Path, typer.Option(help="The folder of the images.")],
    out: Out,
    split: Split = None,
    seed: Seed = 0,
    in_order: InOrder = False,
    lists: Lists = None,
    against: Against = None,
    shard_samples: ShardSamples = 500,
    max_side: MaxSide = 384,
    encoding: Encoding = None,
) -> None:
    """Stories of captioned images."""
    from posdiff.sequence.readers.vist import story_items

    output = Output(out, split, None if in_order else seed, lists, against, shard_samples, encoding)
    _pack("story", lambda: story_items(annotations, images, max_side, encoding), output)


def _pack(task: str, read: Callable[[], Sequence[Item]], output: Output, skip_bad: bool | None = None) -> None:
    from posdiff.io.pack import splits, writer
    from posdiff.io.shards import metadata
    from posdiff.io.sources import open_source
    from posdiff.io.staging import check_free

    out, shares, seed, lists, against, shard_samples, encoding = output
    if shares and lists:
        raise InputError("give --split or --list, not both")
    check_free(out)
    others = {
        name: {metadata(record).get("fingerprint") for record in open_source(name, task)} for name in against or []
    }
    items = read()
    parts = {"": list(items)}
    if shares:
        parts = splits.split_by_shares(items, splits.parse_shares(shares), seed)
    elif lists:
        parts = splits.split_by_lists(items, splits.parse_lists(lists), encoding, skip_bad)
    packed = {str(out / name): result for name, result in writer.write_splits(parts, out, task, shard_samples).items()}

    for name, result in packed.items():
        print(printable(f"{name}: {result.samples} samples"))
        for reason, count in result.dropped.most_common():
            print(f"  dropped {count}: {reason}")
    if unlisted := len(set(items).difference(*parts.values())):
        print(f"dropped {unlisted}: in no list")
    contents = {name: set(result.fingerprints) for name, result in packed.items()} | others
    for first, second in combinations(contents, 2):
        if first in packed:
            print(printable(f"overlap of {first} and {second}: {len(contents[first] & contents[second])} samples"))
