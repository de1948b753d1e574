"""A folder of pictures as items."""

import hashlib
from functools import partial
from pathlib import Path

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_RECORD_BYTES, MIN_PIECE_SIDE, check_limit
from posdiff.io.console import log
from posdiff.io.images import encode_image, find_images, read_image
from posdiff.io.pack.item import Content, Dropped, Item


def stored_picture(path: Path, max_side: int | None) -> tuple[str, bytes, str]:
    """The ending, bytes and fingerprint of a picture. It is decoded here, so a bad file fails early."""
    image = read_image(path)
    if min(image.size) < MIN_PIECE_SIDE:
        raise InputError(f"the image {path} is only {image.width}x{image.height} px")
    fingerprint = hashlib.sha256(image.tobytes()).hexdigest()
    if max_side and max(image.size) > max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        return "jpg", encode_image(image, "jpg"), fingerprint
    check_limit(path.stat().st_size, MAX_RECORD_BYTES, f"bytes in {path}")
    return path.suffix.lower()[1:], path.read_bytes(), fingerprint


def _load(path: Path, max_side: int | None, skip_bad: bool) -> Content:
    try:
        ending, data, fingerprint = stored_picture(path, max_side)
    except InputError as error:
        if not skip_bad:
            raise InputError(f"{error} (--skip-bad leaves such files out)") from error
        log.warning(str(error))
        raise Dropped("unreadable image") from error
    return Content({ending: data}, {}, fingerprint)


def picture_item(path: Path, name: str, max_side: int | None, skip_bad: bool = False) -> Item:
    return Item(name, name, partial(_load, path, max_side, skip_bad))


def picture_items(folder: Path, max_side: int | None, skip_bad: bool) -> list[Item]:
    return [picture_item(path, path.relative_to(folder).as_posix(), max_side, skip_bad) for path in find_images(folder)]
