"""A folder of pictures as items."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_RECORD_BYTES, MIN_PIECE_SIDE, check_limit
from posdiff.io.images import IMAGE_ENDINGS, encode_image, ending_of, find_images, read_image
from posdiff.io.pack.item import Content, Dropped, Item

MaxSide = Annotated[int | None, typer.Option(min=8, help="Scale larger images down to this many px.")]


class Picture(NamedTuple):
    """One that is no file."""

    place: str
    data: bytes


def stored_picture(source: Path | Picture, max_side: int | None) -> tuple[str, bytes, str]:
    """The ending, bytes and fingerprint of a picture. It is decoded here, so a bad file fails early."""
    name, held = (str(source), source) if isinstance(source, Path) else (f"in {source.place}", source.data)
    image = read_image(held, name)
    if min(image.size) < MIN_PIECE_SIDE:
        raise InputError(f"the image {name} is only {image.width}x{image.height} px")
    fingerprint = hashlib.sha256(image.tobytes()).hexdigest()
    if max_side and max(image.size) > max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        return "jpg", encode_image(image, "jpg"), fingerprint
    check_limit(held.stat().st_size if isinstance(held, Path) else len(held), MAX_RECORD_BYTES, f"bytes of {name}")
    data, ending = (held.read_bytes(), held.suffix.lower()[1:]) if isinstance(held, Path) else (held, "")
    return ending if ending in IMAGE_ENDINGS else ending_of(data), data, fingerprint


def _load(path: Path | Picture, max_side: int | None, skip_bad: bool) -> Content:
    try:
        ending, data, fingerprint = stored_picture(path, max_side)
    except InputError as error:
        if not skip_bad:
            raise InputError(f"{error} (--skip-bad leaves such files out)") from error
        raise Dropped("unreadable image", str(error)) from error
    return Content({ending: data}, {}, fingerprint)


def picture_item(path: Path | Picture, name: str, max_side: int | None, skip_bad: bool = False) -> Item:
    return Item(name, partial(_load, path, max_side, skip_bad), files=(path,) if isinstance(path, Path) else ())


def picture_items(folder: Path, max_side: int | None, skip_bad: bool) -> Iterator[Item]:
    return (picture_item(path, path.relative_to(folder).as_posix(), max_side, skip_bad) for path in find_images(folder))
