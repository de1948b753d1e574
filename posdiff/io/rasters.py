"""Pictures as their files hold them, so that what is written keeps the bit depth, colour profile and resolution."""

import io
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_PIXELS, check_limit
from posdiff.io.console import log
from posdiff.io.images import check_image_target, opened, white_level
from posdiff.io.staging import staged

Values = NDArray[Any]  # [..., height, width, channels]

TRANSPOSED = (5, 6, 7, 8)  # of EXIF's orientations
_SENSOR_WHITES = (255, 1023, 4095, 16383, 65535)  # cameras and scanners fill only the low bits of their sixteen
_PNG_COLOUR_CHUNKS = {"gamma": (b"gAMA", "I", 1e5), "chromaticity": (b"cHRM", "I", 1e5), "srgb": (b"sRGB", "B", 1)}
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF")
_PNG_HEADER = 33  # bytes, to the end of IHDR
_BITS_PER_SAMPLE = 258  # a TIFF tag
_TIFF, _WITH_ALPHA = (".tif", ".tiff"), (".png", ".webp", ".tif", ".tiff")


@dataclass(frozen=True)
class Form:
    """What a picture's values mean."""

    mode: str  # L, RGB or CMYK; a channel beyond those is alpha
    white: int  # the value of full brightness, and of an opaque pixel
    info: dict[str, Any]  # Pillow's, on colour and resolution
    bilevel: bool = False
    is_lossy: bool = False

    def has_alpha(self, values: Values) -> bool:
        return values.shape[-1] > len(self.mode)

    def with_alpha(self, values: Values) -> Values:
        if self.has_alpha(values) or self.mode == "CMYK":  # where no ink is white
            return values
        return np.concatenate([values, np.full_like(values[..., :1], self.white)], -1)

    def over_white(self, values: Values) -> Values:
        if not self.has_alpha(values):
            return values
        alpha = values[..., -1:] / np.float32(self.white)
        return (values[..., :-1] * alpha + self.white * (1 - alpha)).round().astype(values.dtype)

    def resampled(self, values: Values, change: Callable[[Image.Image], Image.Image]) -> Values:
        """Channel by channel, as Pillow has no deep colour."""
        channels = np.moveaxis(values if values.dtype == np.uint8 else values.astype(np.float32), 2, 0)
        changed = np.stack([np.asarray(change(Image.fromarray(channel))) for channel in channels], 2)
        return self.clipped(changed, values.dtype)

    def resized(self, values: Values, size: tuple[int, int]) -> Values:
        return self.resampled(values, lambda image: image.resize(size[::-1], Image.Resampling.BICUBIC))

    def clipped(self, values: Values, dtype: np.dtype[Any]) -> Values:
        return (values if dtype.kind == "f" else values.round()).clip(0, self.white).astype(dtype)

    def views(self, parts: Sequence[Values]) -> list[NDArray[np.uint8]]:
        """As 8-bit RGB or RGBA, for finding and solving."""
        bands, white = len(self.mode), self.white
        if parts[0].dtype == np.uint16:
            white = next(top for top in _SENSOR_WHITES if top >= max(part[..., :bands].max() for part in parts))
        views = [_eight_bit(part, [white] * bands + [self.white] * self.has_alpha(part)) for part in parts]
        if self.mode == "RGB":
            return views
        return [
            np.asarray(_image(view, self.mode).convert("RGBA" if self.has_alpha(view) else "RGB")) for view in views
        ]


def read_rasters(paths: Sequence[Path]) -> tuple[list[Values], Form]:
    """Parts of one picture, upright, in the one form that holds them all."""
    parts, forms, pixels = [], [], 0
    for path in paths:
        with opened(path, str(path)) as image:
            check_limit(pixels := pixels + image.width * image.height, MAX_PIXELS, "pixels, with those before it,")
            if (frames := getattr(image, "n_frames", 1)) > 1 and image.format != "MPO":
                log.warning(f"{path} has {frames} frames, and only the first is read")
            values, form = _read(image, path)
        parts.append(values)
        forms.append(form)
    return _in_one_form(parts, forms)


def _read(image: Any, path: Path) -> tuple[Values, Form]:
    # Pillow has no 16-bit colour, and reads only the high bytes.
    is_deep = image.mode in ("RGB", "RGBA", "LA") and (
        any(";16" in str(tile.args) and "BGR" not in str(tile.args) for tile in image.tile)
        or np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8)) == 16
        or (image.format == "PPM" and "65535" in str(image.tile))
    )
    image.load()
    mode = image.mode if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    orientation = orientation_of(image)
    if is_deep:
        values, mode, white = _deep_colour(path), "RGB", 65535
    elif white := white_level(image):
        values = np.asarray(image)
        values = values.astype(values.dtype.newbyteorder("="))
    else:
        values, white = np.asarray(image.convert(mode + "A" * image.has_transparency_data)), 255
    info = {
        key: image.info[key] for key in ("icc_profile", "dpi", *_PNG_COLOUR_CHUNKS) if image.info.get(key) is not None
    }
    if "dpi" in info:
        info["dpi"] = tuple(map(float, info["dpi"]))[:: -1 if orientation in TRANSPOSED else 1]
        info = {key: value for key, value in info.items() if key != "dpi" or min(value) > 1}  # 1 or NaN is unknown
    return oriented(np.atleast_3d(values), orientation), Form(
        mode, white, info, image.mode == "1", image.format in _LOSSY
    )


def _deep_colour(path: Path) -> Values:
    import cv2

    if (values := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise InputError("its 16-bit colours cannot be decoded")
    return _swap_red_and_blue(values)


def _swap_red_and_blue(values: Values) -> Values:
    return values[..., [2, 1, 0, 3][: values.shape[2]]]


def orientation_of(image: Image.Image) -> Any:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def oriented(values: Values, orientation: int) -> Values:
    """EXIF's orientations: the last four are transposed, and each four run through the flips in the same order."""
    if orientation not in range(2, 9):
        return values
    values = values.swapaxes(0, 1) if orientation in TRANSPOSED else values
    return np.flip(values, ((), (1,), (0, 1), (0,))[(orientation - 1) % 4])


def _in_one_form(parts: list[Values], forms: list[Form]) -> tuple[list[Values], Form]:
    modes, dtype = {form.mode for form in forms}, np.result_type(*{part.dtype for part in parts})
    mode, white = modes.pop() if len(modes) == 1 else "RGB", max(form.white for form in forms)
    has_alpha = any(form.has_alpha(part) for part, form in zip(parts, forms, strict=True))
    info = next((form.info for form in forms if form.mode == mode), {})
    if len({form.info.get("icc_profile") for form in forms if form.mode == mode}) > 1:
        raise InputError(
            "the tiles have different colour profiles, and a picture can have one; convert them to the same"
        )
    common, unified = Form(mode, white, info, all(form.bilevel for form in forms), forms[0].is_lossy), []
    for part, form in zip(parts, forms, strict=True):
        if form.mode != mode:
            part = form.views([part])[0] if form.mode == "CMYK" else part[..., [0, 0, 0, 1][: part.shape[2] + 2]]
        if part.dtype != dtype:  # among parts of one type, `white` is only the range that each happens to need
            part = (part.astype(dtype) * (white / form.white)).astype(dtype)
        unified.append(common.with_alpha(part) if has_alpha else part)
    return unified, common


def _eight_bit(values: Values, whites: Any) -> NDArray[np.uint8]:
    return (
        values if values.dtype == np.uint8 else (values * np.float32(255 / np.array(whites))).round().astype(np.uint8)
    )


def _image(values: Values, mode: str) -> Image.Image:
    mode += "A" * (values.shape[2] > len(mode))
    return Image.frombytes(mode, values.shape[1::-1], values.tobytes())


def write_raster(values: Values, form: Form, target: Path) -> None:
    """What the target's format cannot hold is converted, and a warning says so."""
    check_image_target(target)
    ending = target.suffix.lower()
    values = values if ending in _WITH_ALPHA else form.over_white(values)
    if values.dtype != np.uint8 and not (ending in _TIFF or (ending == ".png" and values.dtype == np.uint16)):
        log.warning(f"{target} cannot hold {values.dtype} values, and gets 8 bits; a .tif would keep them")
        values, form = _eight_bit(values, form.white), replace(form, white=255)
    if form.mode == "CMYK" and ending not in (*_TIFF, ".jpg", ".jpeg", ".jfif"):
        log.warning(f"{target} cannot hold CMYK, and gets RGB; a .tif would keep it")
        values, form = _as_rgb(values, form)
    with staged(target) as staging:
        if values.dtype == np.uint8:
            _write_with_pillow(values, form, staging)
        else:
            (_write_deep_tiff if ending in _TIFF else _write_deep_png)(values, form, staging)


def _as_rgb(values: Values, form: Form) -> tuple[Values, Form]:
    from PIL import ImageCms

    image, info = _image(values, form.mode), dict(form.info)
    if profile := info.pop("icc_profile", None):
        image = (
            ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
            or image
        )
    return np.asarray(image.convert("RGB")), Form("RGB", 255, info)


def _pillow_options(form: Form) -> dict[str, Any]:
    chunks = PngImagePlugin.PngInfo()
    for key, (name, code, unit) in _PNG_COLOUR_CHUNKS.items():
        if key in form.info:
            numbers = [round(unit * number) for number in np.atleast_1d(form.info[key])]
            chunks.add(name, struct.pack(f">{len(numbers)}{code}", *numbers))
    return {"pnginfo": chunks} | {key: form.info[key] for key in ("icc_profile", "dpi") if key in form.info}


def _write_with_pillow(values: Values, form: Form, path: Path) -> None:
    image = _image(values, form.mode)
    if form.bilevel and image.mode == "L" and path.suffix.lower() in (".png", *_TIFF):
        image = image.convert("1", dither=Image.Dither.NONE)
    quality: dict[str, Any] = {} if path.suffix.lower() in _TIFF else {"lossless": True, "quality": 95}
    image.save(path, **_pillow_options(form), **quality)


def _write_deep_tiff(values: Values, form: Form, path: Path) -> None:
    import tifffile

    tags: dict[str, Any] = {"resolution": form.info["dpi"], "resolutionunit": "inch"} if "dpi" in form.info else {}
    tags |= {"photometric": "minisblack" if form.mode == "L" else "rgb", "iccprofile": form.info.get("icc_profile")}
    tags |= {"extrasamples": ["unassalpha"] * form.has_alpha(values)}
    tifffile.imwrite(path, values[..., 0] if values.shape[2] == 1 else values, metadata=None, **tags)


def _write_deep_png(values: Values, form: Form, path: Path) -> None:
    """OpenCV writes the pixels, and Pillow the chunks on colour and resolution."""
    import cv2

    values = values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values  # OpenCV has no grey with alpha
    pixels = cv2.imencode(".png", values if values.shape[2] == 1 else _swap_red_and_blue(values))[1].tobytes()
    Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "PNG", **_pillow_options(form))
    chunks = buffer.getvalue()[_PNG_HEADER : buffer.getvalue().rindex(b"IDAT") - 4]
    path.write_bytes(pixels[:_PNG_HEADER] + chunks + pixels[_PNG_HEADER:])
