"""Any common image file as the 8-bit RGB picture that a viewer would show."""

import io
import os
import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_PIXELS, check_limit
from posdiff.io.staging import staged

IMAGE_ENDINGS = ("jpg", "jpeg", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "ppm", "pgm", "avif")
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")  # one of Pillow's others runs a program


def open_image(source: Path | bytes, name: str | None = None) -> Image.Image:
    """RGB, or RGBA if the file has transparency, turned as its EXIF says."""
    name = name or str(source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as image:
                check_limit(image.width * image.height, MAX_PIXELS, "pixels")
                return eight_bit(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read the image {name}: it is above the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"cannot read the image {name}: it is not a {', '.join(_FORMATS)} file") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise InputError(f"cannot read the image {name}: {first_line(error)}") from error


def eight_bit(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips these at 255, which leaves a white picture.
        values = np.asarray(image)
        ranges = {"F": (1, 255, 65535), "I": (255, 65535)}.get(image.mode, (65535,))
        white = next((top for top in ranges if values.min() >= 0 and values.max() <= top), None)
        if white is None:
            raise InputError(f"its values run from {values.min()} to {values.max()}, which is no known range")
        image = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def opaque(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def read_image(source: Path | bytes, name: str | None = None) -> Image.Image:
    return opaque(open_image(source, name))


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


def find_images(folder: Path) -> list[Path]:
    """All images below a folder, in natural order, without hidden files and archive litter."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder" if folder.exists() else f"the folder {folder} does not exist")

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {first_line(error)}")

    found, visited = [], set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX")) and os.path.realpath(Path(parent, name)) not in visited
        ]
        names = (name for name in files if not name.startswith("."))
        found += [Path(parent, name) for name in names if Path(name).suffix.lower()[1:] in IMAGE_ENDINGS]
    if not found:
        raise InputError(f"the folder {folder} holds no images ({', '.join(IMAGE_ENDINGS)})")
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.as_posix()), path))
