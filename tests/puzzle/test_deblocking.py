"""A scrambled JPEG, decoded in the knowledge of where its cuts are."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from posdiff.core.grid import Grid, Size
from posdiff.puzzle.deblocking import deblocked
from posdiff.puzzle.pieces import cut
from scrambling import shuffled
from support import picture, succeed


def saved(pixels, mode="RGB", kind="JPEG", **options):
    Image.fromarray(pixels).convert(mode).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def border_error(pixels, truth):
    errors = np.abs(cut(np.asarray(pixels), Grid(5, 7)).astype(float) - cut(truth, Grid(5, 7)))
    return errors[:, [0, -1]].mean() + errors[:, :, [0, -1]].mean()


@pytest.mark.parametrize("piece", [Size(28, 28), Size(20, 36), Size(27, 21)])
@pytest.mark.parametrize("options", [{}, {"subsampling": "4:4:4"}, {"progressive": True}])
def test_borders_come_nearer_to_what_was_saved(piece, options):
    board = shuffled(picture("5x7", f"{piece.height}x{piece.width}"), "5x7")
    file = saved(board, **options)
    assert border_error(deblocked(file, piece), board) < 0.95 * border_error(Image.open(io.BytesIO(file)), board)


def test_the_pieces_are_those_of_the_upright_picture():
    board, exif = shuffled(picture("5x7", "20x36"), "5x7"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    turned = deblocked(saved(board, exif=exif), Size(36, 20))
    np.testing.assert_array_equal(turned, np.rot90(deblocked(saved(board), Size(20, 36))))


@pytest.mark.parametrize(
    "options", [{"mode": "L"}, {"mode": "CMYK"}, {"keep_rgb": True}, {"subsampling": "4:2:2"}, {"kind": "WEBP"}]
)
def test_other_codings_are_left_to_the_decoder(options):
    assert deblocked(saved(picture("5x7", 28), **options), Size(28, 28)) is None


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_result_holds_the_stored_pixels(tmp_path, is_mirrored):
    whole = picture("5x7", 36)
    board = shuffled(whole, "5x7").copy()
    if is_mirrored:
        board[:, :36] = board[:, 35::-1]
    (source := tmp_path / "mixed.jpg").write_bytes(saved(board))
    succeed("solve", source, "--out", tmp_path / "solved.png", *["--mirrors"] * is_mirrored)
    stored, solved = (np.asarray(Image.open(path)) for path in (source, tmp_path / "solved.png"))
    np.testing.assert_array_equal(np.sort(solved, None), np.sort(stored, None))
    views = [np.flip(whole, axes) for axes in [(), 0, 1, (0, 1)][: 4 if is_mirrored else 1]]
    assert min(np.abs(solved.astype(float) - view).mean() for view in views) < 5
