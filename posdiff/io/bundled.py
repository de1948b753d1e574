"""scikit-image's photographs as shards, for the demo. All are in the public domain, CC0 or free to use."""

import hashlib
import random
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path

from posdiff.core.errors import InputError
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
_CROPS_EACH = 6
_CROP_SHARES = 0.5, 0.9  # of a photograph's shorter side


def photograph(name: str) -> Path:
    return Path(str(files("skimage") / "data" / name))


def _crop(name: str, number: int) -> Content:
    image, rng = read_image(photograph(name)), random.Random(f"{name} {number}")
    side = round(min(image.size) * rng.uniform(*_CROP_SHARES))
    left, top = (rng.randint(0, extent - side) for extent in image.size)
    data = encode_image(image.crop((left, top, left + side, top + side)), "png")
    return Content({"png": data}, {}, hashlib.sha256(data).hexdigest())


def _items(split: str) -> list[Item]:
    if split != "crops":
        return [picture_item(photograph(name), name, max_side=None) for name in PHOTOGRAPHS[split]]
    crops = product(range(_CROPS_EACH), PHOTOGRAPHS[split])
    return [Item(f"{name} {number}", name, partial(_crop, name, number)) for number, name in crops]


def shards(split: str) -> Path:
    if split not in PHOTOGRAPHS:
        raise InputError(f"there is no {PREFIX}{split}; there are {', '.join(PREFIX + name for name in PHOTOGRAPHS)}")
    folder = cache_folder() / "bundled-1" / split
    if not (folder / MANIFEST).exists():
        try:
            write_splits({"": _items(split)}, folder, "puzzle")
        except InputError:
            if not (folder / MANIFEST).exists():  # otherwise another process was quicker
                raise
    return folder
