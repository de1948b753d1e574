"""Any common image file as the 8-bit RGB picture that a viewer would show."""

import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from posdiff.core.errors import ChoiceNeeded, InputError, first_line
from posdiff.core.limits import MAX_PIXELS, check_limit
from posdiff.io.console import log
from posdiff.io.staging import staged

IMAGE_ENDINGS = ("jpg", "jpeg", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "ppm", "pgm", "avif")
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")  # one of Pillow's others runs a program
IMAGE_KEY = "__image_key__"  # a record's field for data.image_key
_TURN = Image.Transpose
_UPRIGHTING = {
    2: _TURN.FLIP_LEFT_RIGHT, 3: _TURN.ROTATE_180, 4: _TURN.FLIP_TOP_BOTTOM, 5: _TURN.TRANSPOSE, 6: _TURN.ROTATE_270,
    7: _TURN.TRANSVERSE, 8: _TURN.ROTATE_90,
}  # fmt: skip


def open_image(source: Path | bytes, name: str | None = None, least_side: int | None = None) -> Image.Image:
    """RGB, or RGBA if the file has transparency, turned as its EXIF says.

    With `least_side`, a JPEG is decoded at a half, a quarter or an eighth, if both sides then keep so many px.
    """
    with opened(source, name or str(source)) as image:
        if least_side:
            image.draft(None, (least_side, least_side))
        return eight_bit(image)


@contextmanager
def opened(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as image:
                check_limit(image.width * image.height, MAX_PIXELS, "pixels")
                yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read the image {name}: it is above the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"cannot read the image {name}: it is not a {', '.join(_FORMATS)} file") from error
    except Exception as error:  # each of Pillow's decoders raises its own kinds
        raise InputError(f"cannot read the image {name}: {first_line(error)}") from error


def white_level(image: Image.Image) -> int:
    """Of wide integers and floats, which Pillow's own conversion would clip at 255. 0 for any other."""
    if not (image.mode.startswith("I") or image.mode == "F"):
        return 0
    values = np.asarray(image)
    for top in {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,)):
        if values.min() >= 0 and values.max() <= top:
            return top
    raise InputError(f"its values run from {values.min()} to {values.max()}, which is no known range")


def eight_bit(image: Image.Image) -> Image.Image:
    image.load()
    # ImageOps.exif_transpose also writes the EXIF back, which fails on any tag of the wrong type.
    if (turn := _UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        image = image.transpose(turn)
    if white := white_level(image):
        image = Image.fromarray((np.asarray(image) * (255 / white)).round().astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.info = {}  # or its EXIF would turn it again
    return image


def opaque(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def read_image(source: Path | bytes, name: str | None = None, least_side: int | None = None) -> Image.Image:
    return opaque(open_image(source, name, least_side))


def thumbnail(image: Image.Image, max_side: int) -> Image.Image:
    """In place."""
    (image := opaque(image)).thumbnail((max_side, max_side))
    return image


def read_thumbnail(source: Path, max_side: int) -> Image.Image:
    return thumbnail(open_image(source, least_side=max_side), max_side)


def ending_of(data: bytes) -> str:
    kind = str(Image.open(io.BytesIO(data), formats=_FORMATS).format).lower()
    return "jpg" if kind in ("jpeg", "mpo") else kind


def record_image(record: Mapping[str, Any], least_side: int | None = None) -> Image.Image:
    fields = [name for name in record if name.rpartition(".")[2] in IMAGE_ENDINGS]
    if wanted := record.get(IMAGE_KEY):
        keys = wanted.lower().split(";")
        if not (chosen := [key.strip(". ") for key in keys if key.strip(". ") in record]):
            raise InputError(f"it has no '{wanted}' (data.image_key); its images are {', '.join(fields) or 'none'}")
        fields = chosen[:1]
    if len(fields) > 1:
        raise ChoiceNeeded(
            f"it has the images {', '.join(fields)}; name one, as in data.image_key={min(fields, key=len)}"
        )
    if not fields:
        raise InputError("it has no image")
    return read_image(record[fields[0]], f"in its field '{fields[0]}'", least_side)


def encode_image(image: Image.Image, ending: str, quality: int = 95) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, Image.registered_extensions()[f".{ending}"], quality=quality)
    return buffer.getvalue()


def check_image_target(target: Path) -> None:
    if target.suffix.lower()[1:] not in IMAGE_ENDINGS:
        raise InputError(f"cannot tell an image format from the name {target}; end it in .png")


def write_image(image: Image.Image, target: Path) -> None:
    check_image_target(target)
    lossless = target.suffix.lower() in (".png", ".webp", ".tif", ".tiff")
    with staged(target) as staging:
        (image if lossless else opaque(image)).save(staging, lossless=True, quality=95)


def find_images(folder: Path, beside: Sequence[str] = ()) -> list[Path]:
    """All images below a folder, in natural order, without hidden files. Other endings than `beside` get a warning."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder" if folder.exists() else f"the folder {folder} does not exist")

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {first_line(error)}")

    found, others, visited = [], Counter[str](), set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX")) and os.path.realpath(Path(parent, name)) not in visited
        ]
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower()[1:] in IMAGE_ENDINGS:
                found.append(path)
            elif path.suffix.lower() not in beside:
                others[path.suffix.lower() or "without an ending"] += 1
    if others:
        counts = ", ".join(f"{count} {ending}" for ending, count in others.most_common())
        advice = "; convert HEIC photographs to JPEG first" if {".heic", ".heif"} & others.keys() else ""
        log.warning(
            f"passed over {others.total()} file(s) in {folder} that are no image posdiff reads: {counts}{advice}"
        )
    if not found:
        raise InputError(f"the folder {folder} holds no images ({', '.join(IMAGE_ENDINGS)})")
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.as_posix()), path))
