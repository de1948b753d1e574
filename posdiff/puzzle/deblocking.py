"""Undoes some of what JPEG did to a scrambled board, whose blocks ring and bleed across the cuts.

A file says only in which interval each DCT coefficient lay. Of the planes that fit, this finds one that is smooth
within the pieces, and free to jump between them:

    minimise  sum over samples of weight x sqrt(|gradient within the piece|² + 1)
            + sum over coefficients of 6 ((coefficient - stored) / quantum)²,    with each at most half a quantum away

It takes a few steps of accelerated proximal gradient descent (FISTA).
"""

import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from posdiff.core.grid import Size
from posdiff.core.sets import Floats
from posdiff.io.images import opened
from posdiff.io.rasters import TRANSPOSED, orientation_of, oriented
from posdiff.puzzle.pieces import Pixels

_BLOCK, _LARGEST_BLOCK = 8, 16  # px
_COLOUR_POOLING = {0: 1, 2: 2}  # px along a sample, by Pillow's number for 4:4:4 and 4:2:0
_WEIGHT, _STEPS = 0.1, 20
_STEP_SIZE = 1 / (8 * _WEIGHT)  # the inverse of the first sum's greatest curvature
_DCT = (np.cos(np.outer(range(_BLOCK), np.arange(_BLOCK) + 0.5) * np.pi / _BLOCK) / 2).astype(np.float32)
_DCT[0] /= np.sqrt(2)
_NO_COLOUR = np.array([0, 128, 128], np.float32)
_TO_RGB = np.array([(1, 1, 1), (0, -0.344136, 1.772), (1.402, -0.714136, 0)], np.float32)


def deblocked(file: bytes, piece: Size) -> Pixels | None:
    """Of a picture that whole pieces fill, upright. None unless it is a JPEG in YCbCr, as 4:4:4 or 4:2:0."""
    with opened(file, "JPEG") as image:
        if not isinstance(image, JpegImageFile) or get_sampling(image) not in _COLOUR_POOLING or not _is_ycbcr(image):
            return None
        orientation, planes = orientation_of(image), []
    piece = Size(*piece[::-1]) if orientation in TRANSPOSED else piece
    for band, (*_, table) in enumerate(image.layer):
        pooling = _COLOUR_POOLING[get_sampling(image)] if band else 1
        quanta = np.array(image.quantization[table], np.float32).reshape(_BLOCK, 1, _BLOCK).clip(min=1)
        plane = _restored(_stored(file, band, pooling), quanta, piece, pooling)
        planes.append((_doubled(plane, piece) if pooling > 1 else plane)[: image.height, : image.width])
    return oriented(((np.stack(planes, 2) - _NO_COLOUR) @ _TO_RGB).round().clip(0, 255).astype(np.uint8), orientation)


def _is_ycbcr(image: JpegImageFile) -> bool:
    return image.info.get("adobe_transform") != 0 and bytes(name for name, *_ in image.layer) != b"RGB"


def _stored(file: bytes, band: int, pooling: int) -> Floats:
    """In whole blocks. At half the size, the decoder gives 4:2:0 colour as it is stored."""
    with opened(file, "JPEG") as image:
        padded = -(-np.array(image.size[::-1]) // _LARGEST_BLOCK) * _LARGEST_BLOCK // pooling
        image.draft("YCbCr", (max(image.width // pooling, 1), max(image.height // pooling, 1)))
        plane = np.asarray(image.getchannel(band), np.float32)
    return np.pad(plane, [(0, lack) for lack in padded - plane.shape], "edge")


def _restored(stored: Floats, quanta: Floats, piece: Size, pooling: int) -> Floats:
    joined = [_joined(count, side, pooling) for count, side in zip(stored.shape, piece, strict=True)]
    shrinking, plane, ahead = 1 / (1 + 12 * _STEP_SIZE / quanta**2), stored, stored
    for step in range(_STEPS):
        down, across = _slopes(ahead, joined[0]), _slopes(ahead.T, joined[1]).T
        scale = _STEP_SIZE * _WEIGHT / np.sqrt(down**2 + across**2 + 1)
        smoother = ahead + _divergence(down * scale) + _divergence((across * scale).T).T
        away = _transformed(smoother - stored, _DCT).reshape(-1, _BLOCK, stored.shape[1] // _BLOCK, _BLOCK)
        allowed = (away * shrinking).clip(-quanta / 2, quanta / 2).reshape(stored.shape)
        before, plane = plane, stored + _transformed(allowed, _DCT.T)
        ahead = plane + step / (step + 3) * (plane - before)
    return plane


def _doubled(plane: Floats, piece: Size) -> Floats:
    """Bilinear within each piece, where a decoder would blend in the next one's colour."""
    for side in piece:
        plane = plane.repeat(2, 0)
        plane = (plane + _divergence(_slopes(plane, _joined(len(plane), side, 1))) / 4).T
    return plane


def _joined(count: int, side: int, pooling: int) -> NDArray[np.bool_]:
    """Whether each row of samples and the next lie wholly in one piece."""
    firsts = np.arange(count) * pooling
    return (firsts // side == (firsts + 2 * pooling - 1) // side) & (firsts < firsts[-1])


def _slopes(plane: Floats, joined: NDArray[np.bool_]) -> Floats:
    return (np.roll(plane, -1, 0) - plane) * joined[:, None]


def _divergence(slopes: Floats) -> Floats:
    return slopes - np.roll(slopes, 1, 0)


def _transformed(plane: Floats, matrix: Floats) -> Floats:
    """matrix @ block @ matrix.T, for each block."""
    return (matrix @ (plane.reshape(-1, _BLOCK) @ matrix.T).reshape(-1, _BLOCK, plane.shape[1])).reshape(plane.shape)
