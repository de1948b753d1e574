"""Square pictures whose pieces fit in many wrong ways, drawn at random. A model must learn to doubt those."""

from random import Random

import numpy as np
from PIL import Image, ImageDraw


def modules(rng: Random, side: int) -> Image.Image:
    """Black and white squares, as in a QR code."""
    count, margin = rng.randrange(21, 58, 4), rng.choice([0, 2, 4])
    bits = np.random.default_rng(rng.getrandbits(32)).integers(2, size=(count, count), dtype=np.uint8)
    return Image.fromarray(255 * np.pad(bits, margin, constant_values=1)).resize((side, side), Image.Resampling.NEAREST)


def shapes(rng: Random, side: int) -> Image.Image:
    """Flat colours, as in a cartoon."""
    image = Image.new("RGB", (2 * side, 2 * side), tuple(rng.randbytes(3)))
    pen, largest = ImageDraw.Draw(image), side // rng.randint(2, 8)
    for _ in range(rng.randint(4, 12) * (side // largest) ** 2):
        x, y, across, down = *(rng.randrange(2 * side) for _ in range(2)), *(rng.randint(4, largest) for _ in range(2))
        rng.choice([pen.ellipse, pen.ellipse, pen.rectangle])(
            (x - across, y - down, x + across, y + down), tuple(rng.randbytes(3))
        )
    return image.reduce(2)


def repeating(rng: Random, side: int) -> Image.Image:
    """One motif again and again, as on wallpaper."""
    motif = np.asarray(shapes(rng, rng.randint(40, 160)))
    return Image.fromarray(np.tile(motif, (side // len(motif) + 1,) * 2 + (1,))[:side, :side])
