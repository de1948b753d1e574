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
from posdiff.io.images import encode_image, find_images, read_image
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


AVIF = saved(CLEAN, "AVIF")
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


@pytest.mark.parametrize(
    ("least_side", "size"), [(None, (800, 640)), (160, (200, 160)), (161, (400, 320)), (9, (100, 80))]
)
def test_a_jpeg_is_decoded_no_larger_than_is_needed(least_side, size):
    assert read_image(encode_image(Image.new("RGB", (800, 640)), "jpg"), "a", least_side).size == size


def test_a_cut_file_is_named():
    with pytest.raises(InputError, match=r"cut\.jpg.*truncated"):
        read_image(saved(CLEAN, "JPEG")[:-200], "cut.jpg")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from([*FORMS, "avif"]), st.integers(0, 2000), st.binary(min_size=1, max_size=8))
def test_damage_gives_a_picture_or_our_error(form, place, junk):
    data = AVIF if form == "avif" else FORMS[form][0]
    place %= len(data)
    with contextlib.suppress(InputError):
        assert read_image(data[:place] + junk + data[place + len(junk) :], form).mode == "RGB"


def test_finds_nested_images_in_natural_order_without_litter(tmp_path, caplog):
    wanted = ["2.png", "10.JPG", "a.b. é.webp", "deep/er/x.TIFF"]
    for name in [*wanted, ".DS_Store", "._2.png", "Thumbs.db", "__MACOSX/2.png", ".thumbs/2.png", "a.HEIC", "b.heic"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)] == wanted
    assert "2 .heic, 1 .db; convert HEIC" in caplog.text


def test_a_corrupt_avif_is_named():
    start = AVIF.index(b"mdat") + 4
    with pytest.raises(InputError, match=r"bad\.avif"):
        read_image(AVIF[:start] + bytes(len(AVIF) - start), "bad.avif")


def test_a_mistyped_exif_tag_does_not_keep_a_picture_from_being_turned():
    orientation, resolution_as_text = struct.pack("<HHII", 0x0112, 3, 1, 6), struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    data = saved(CLEAN.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    np.testing.assert_array_equal(read_image(data, "odd.png"), CLEAN)
