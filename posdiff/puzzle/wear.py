"""What cameras, files and shredders do to pictures, for training. Every range is drawn from evenly."""

import numpy as np
from PIL import Image, ImageFilter

from posdiff.core.grid import Grid, Size
from posdiff.core.sets import Floats
from posdiff.io.images import encode_image, read_image
from posdiff.puzzle.deblocking import deblocked
from posdiff.puzzle.pieces import Pixels, assemble, cut

_CLIPPED_SHARE = 0.1, 0.5  # of the pixels
_QUALITY = 45, 96
_DEBLOCKED_SHARE = 0.75  # the rest stand for boards in a window, and for JPEGs that were saved again as PNG
_RESIZED_SHARE, _LOG_SCALE = 0.3, (-0.5, 0.4)
_FILTERS = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
_MOST_BLUR, _MOST_NOISE = 0.8, 4  # px; levels
_LIGHT = 0.05  # the spread of a piece's gain that is left once the light has been evened

_MOST_SHIFT, _MOST_DRIFT = 10, 1.5  # px, of a strip along its length
_MOST_LOST, _RAGGED, _WIDEST_CORE = 2.0, 0.6, 2.0  # px, at each edge
_PAPER, _INK, _MOST_MOTTLE = (190, 256), (0, 130), 10  # levels


def exposed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    shades, share = np.asarray(image.convert("L")), rng.uniform(*_CLIPPED_SHARE)
    black, white = (0, np.quantile(shades, 1 - share)) if rng.random() < 0.75 else (np.quantile(shades, share), 255)
    curve = (np.arange(256) - black) * 255 / max(white - black, 64)
    return image.point(curve.round().clip(0, 255).astype(int).tolist() * 3)


def vivid(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """As in cartoons and generated art, whose edges JPEG's half-size colour planes smear."""
    planes = np.asarray(image.convert("YCbCr"), np.float32)
    mixing = rng.normal(0, 1, (3, 3)) * [rng.uniform(0, 0.3), 1, 1] * [[1], [2], [2]]
    mixed = ((planes - planes.mean((0, 1))) @ mixing + 128).clip(0, 255).astype(np.uint8)
    return Image.frombytes("YCbCr", image.size, mixed.tobytes()).convert("RGB")


def _jpeg(image: Image.Image, rng: np.random.Generator) -> bytes:
    return encode_image(image, "jpg", quality=int(rng.integers(*_QUALITY)))


def _noisy(values: Floats, rng: np.random.Generator) -> Pixels:
    noise = rng.standard_normal((*values.shape[:-1], 1), np.float32) * rng.uniform(0, _MOST_NOISE)
    return (values + noise).round().clip(0, 255).astype(np.uint8)


def captured(pieces: Pixels, grid: Grid, rng: np.random.Generator) -> Pixels:
    """Pieces that were resized lose their outer pixel, as they do when a capture is read."""
    slots = rng.permutation(grid.cells)
    if rng.random() >= _RESIZED_SHARE:
        file = _jpeg(assemble(pieces, slots, grid), rng)
        is_deblocked = rng.random() < _DEBLOCKED_SHARE
        pixels = deblocked(file, Size(*pieces.shape[1:3])) if is_deblocked else read_image(file, "JPEG")
        return cut(np.asarray(pixels), grid)[slots]
    if is_photograph := rng.integers(2):
        gains = rng.normal(1, rng.uniform(0, _LIGHT), (len(pieces), 1, 1, 1))
        pieces = _noisy(np.multiply(pieces, gains, dtype=np.float32), rng)
    board = assemble(pieces, slots, grid)
    size = np.round(np.multiply(board.size, np.exp(rng.uniform(*_LOG_SCALE)))).astype(int).tolist()
    seen = board.resize(size, _FILTERS[rng.integers(len(_FILTERS))])
    seen = seen.filter(ImageFilter.GaussianBlur(rng.uniform(0, _MOST_BLUR))) if is_photograph else seen
    seen = read_image(_jpeg(seen, rng), "JPEG") if rng.random() < 0.75 else seen
    return cut(np.asarray(seen.resize(board.size, Image.Resampling.BICUBIC)), grid)[slots, 1:-1, 1:-1]


def shredded(strips: Pixels, rng: np.random.Generator) -> Pixels:
    """Of upright strips, in grey: each slides, loses a ragged edge, and casts a shadow or shows its white core."""
    import cv2

    count, length, width, _ = strips.shape

    def wandering(knots: int, *shape: int) -> Floats:
        """[..., length, 1], of unit spread."""
        drawn = rng.standard_normal((int(np.prod(shape)), knots), np.float32)
        return np.asarray(cv2.resize(drawn, (length, len(drawn))), np.float32).reshape(*shape, length, 1)

    shift, loss, across = rng.uniform(0, _MOST_SHIFT), rng.uniform(0, _MOST_LOST), np.linspace(0, 1, width)
    rows = (
        np.arange(length)[:, None]
        + rng.uniform(-shift, shift, (count, 1, 1))
        + rng.uniform(0, _MOST_DRIFT) * wandering(2, count)
    )
    left, right = np.abs(
        loss * (1 + wandering(3, 2, count) / 2) + rng.uniform(0, _RAGGED) * wandering(length // 6, 2, count)
    )
    cols, slant = (
        left + across * (width - 1 - left - right),
        rng.normal(0, 0.02, (count, 1, 1)) * width * (across - 0.5),
    )
    grey, blur, weight = (
        strips.mean(3, dtype=np.float32) / 255,
        rng.uniform(0.3, _MOST_BLUR),
        np.exp(rng.uniform(-0.6, 0.8)),
    )
    moved = [
        cv2.remap(
            cv2.GaussianBlur(one, (0, 0), blur),
            x.astype(np.float32),
            y.astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for one, x, y in zip(grey, cols, rows + slant, strict=True)
    ]
    paper, ink = rng.uniform(*_PAPER), rng.uniform(*_INK)
    values = ink + (paper - ink) * np.stack(moved) ** weight
    mottle = cv2.resize(rng.standard_normal((count * length // 3, width // 3), np.float32), (width, count * length))
    values += rng.uniform(0, _MOST_MOTTLE) * mottle.reshape(values.shape) * rng.integers(2)
    depth = np.stack([across, 1 - across])[:, None, None] * (width - 1)
    core = rng.uniform(0, _WIDEST_CORE, (2, 1, 1, 1)) * (1 + 0.6 * wandering(length // 24, 2, count))
    values += (core - depth).clip(0, 1).max(0) * (rng.uniform(paper, 255) - values)
    nearness = np.exp(-np.abs(depth - core * rng.integers(2)) / rng.uniform(0.3, 1.2))
    strength = (rng.uniform(0, 0.5, (2, 1, 1, 1)) * (1 + wandering(length // 12, 2, count) / 2)).clip(0, 1)
    for share in nearness * strength:
        values += share * (rng.uniform(130, paper) - values)
    return _noisy(values[..., None], rng).repeat(3, 3)
