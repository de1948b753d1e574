import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from posdiff import InputError
from posdiff.io.images import find_images, read_image
from support import picture

CLEAN = Image.fromarray(picture("2x3", 16))
GREY = CLEAN.convert("L")


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def sideways(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(CLEAN.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)


FORMS = {
    "exif": (sideways("PNG"), CLEAN),
    "exif tiff": (sideways("TIFF"), CLEAN),
    "16-bit png": (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG"), GREY),
    "16-bit tiff": (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "TIFF"), GREY),
    "float tiff": (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
    "grey": (saved(GREY, "PNG"), GREY),
    "palette": (saved(CLEAN.quantize(), "GIF"), CLEAN.quantize()),
    "alpha": (saved(CLEAN.convert("RGBA"), "PNG"), CLEAN),
    "clear": (saved(Image.new("RGBA", (4, 4)), "PNG"), Image.new("RGB", (4, 4), "white")),
    "cmyk": (saved(CLEAN.convert("CMYK"), "TIFF"), CLEAN),
    "webp": (saved(CLEAN, "WEBP", lossless=True), CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_what_a_viewer_shows(form):
    data, expected = FORMS[form]
    np.testing.assert_array_equal(read_image(data, form), expected.convert("RGB"))


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = FORMS["grey"][0]
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(InputError, match=r"big\.png.*limit"):
        read_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], "big.png")


def test_a_cut_file_is_named():
    with pytest.raises(InputError, match=r"cut\.jpg.*truncated"):
        read_image(saved(CLEAN, "JPEG")[:-200], "cut.jpg")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.sampled_from(["alpha", "palette", "webp", "16-bit png"]), st.integers(0, 2000), st.binary(min_size=1, max_size=8)
)
def test_damage_gives_a_picture_or_our_error(form, place, junk):
    data = FORMS[form][0]
    with contextlib.suppress(InputError):
        assert read_image(data[:place] + junk + data[place + len(junk) :], form).mode == "RGB"


def test_finds_nested_images_in_natural_order_without_litter(tmp_path):
    wanted = ["2.png", "10.JPG", "a.b. é.webp", "deep/er/x.TIFF"]
    for name in [*wanted, ".DS_Store", "._2.png", "Thumbs.db", "__MACOSX/2.png", ".thumbs/2.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)] == wanted
