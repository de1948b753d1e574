"""Shards that need no download: drawn pictures, and scikit-image's photographs, which are all free to use."""

import hashlib
import random
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.io import drawn
from posdiff.io.images import encode_image, read_image
from posdiff.io.pack.item import Content, Item
from posdiff.io.pack.pictures import picture_item
from posdiff.io.pack.writer import write_splits
from posdiff.io.shards import MANIFEST
from posdiff.io.staging import cache_folder

PREFIX = "bundled:"
PHOTOGRAPHS = {
    "train": (
        "astronaut.png", "brick.png", "camera.png", "coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg",
        "ihc.png", "rocket.jpg",
    ),
    "val": ("motorcycle_left.png",),
    "test": ("chelsea.png", "coffee.png"),
    "crops": ("chelsea.png", "coffee.png", "retina.jpg", "cell.png", "clock_motion.png", "moon.png"),
}  # fmt: skip
DRAWINGS = {"drawn": 400, "pages-val": 30, "pages": 50}  # how many
_PAGE = 1368, 1980
_CROPS_EACH = 6
_CROP_SHARES = 0.5, 0.9  # of a photograph's shorter side


def photograph(name: str) -> Path:
    return Path(str(files("skimage") / "data" / name))


def _crop(name: str, number: int) -> Content:
    image, rng = read_image(photograph(name)), random.Random(f"{name} {number}")
    side = round(min(image.size) * rng.uniform(*_CROP_SHARES))
    left, top = (rng.randint(0, extent - side) for extent in image.size)
    return _content(image.crop((left, top, left + side, top + side)))


def _drawing(split: str, number: int) -> Content:
    """Pages to measure on are in fonts that training never sees."""
    rng = random.Random(f"{split} {number}")
    if split != "drawn":
        return _content(drawn.page(rng, _PAGE, drawn.TEST_FONTS if split == "pages" else drawn.VALIDATION_FONTS))
    draw = rng.choice([drawn.page, drawn.page, drawn.page, drawn.screen, drawn.diagram])
    return _content(draw(rng, (rng.randint(600, 1100), rng.randint(700, 1200)), drawn.TRAINING_FONTS))


def _content(image: Image.Image) -> Content:
    data = encode_image(image, "png")
    return Content({"png": data}, {}, hashlib.sha256(data).hexdigest())


def _items(split: str) -> list[Item]:
    if split in DRAWINGS:
        return [Item(str(number), str(number), partial(_drawing, split, number)) for number in range(DRAWINGS[split])]
    if split != "crops":
        return [picture_item(photograph(name), name, max_side=None) for name in PHOTOGRAPHS[split]]
    crops = product(range(_CROPS_EACH), PHOTOGRAPHS[split])
    return [Item(f"{name} {number}", name, partial(_crop, name, number)) for number, name in crops]


def shards(split: str) -> Path:
    if split not in (known := [*PHOTOGRAPHS, *DRAWINGS]):
        raise InputError(f"there is no {PREFIX}{split}; there are {', '.join(PREFIX + name for name in known)}")
    folder = cache_folder() / "bundled-1" / split
    if not (folder / MANIFEST).exists():
        try:
            write_splits({"": _items(split)}, folder, "puzzle")
        except InputError:
            if not (folder / MANIFEST).exists():  # otherwise another process was quicker
                raise
    return folder
