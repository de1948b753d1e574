"""Shards that need no download: drawn pictures, and scikit-image's photographs, which are all free to use."""

import hashlib
import random
from contextlib import closing
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.io import drawn, patterns
from posdiff.io.images import encode_image, read_image
from posdiff.io.pack.item import Content, Item
from posdiff.io.pack.pictures import picture_item
from posdiff.io.pack.spool import Spool
from posdiff.io.pack.writer import write_splits
from posdiff.io.shards import MANIFEST
from posdiff.io.staging import cache_folder, staged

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
DRAWINGS = {"drawn": 400, "typed": 300, "patterns": 200, "pages-val": 30, "pages": 50}  # how many
_PAGE, _TYPED_PAGE = (1368, 1980), (1240, 900)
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
    if split == "typed":
        return _content(
            drawn.page(rng, _TYPED_PAGE, drawn.TRAINING_FONTS + ("DejaVuSansMono", "cmtt10") * 2).convert("L")
        )
    if split == "patterns":
        return _content(rng.choice([patterns.modules, patterns.shapes, patterns.repeating])(rng, rng.randint(300, 600)))
    if split != "drawn":
        return _content(drawn.page(rng, _PAGE, drawn.TEST_FONTS if split == "pages" else drawn.VALIDATION_FONTS))
    draw = rng.choice([drawn.page, drawn.page, drawn.page, drawn.screen, drawn.diagram])
    return _content(draw(rng, (rng.randint(600, 1100), rng.randint(700, 1200)), drawn.TRAINING_FONTS))


def _content(image: Image.Image) -> Content:
    data = encode_image(image, "png")
    return Content({"png": data}, {}, hashlib.sha256(data).hexdigest())


def _items(split: str) -> list[Item]:
    if split in DRAWINGS:
        return [Item(str(number), partial(_drawing, split, number)) for number in range(DRAWINGS[split])]
    if split != "crops":
        return [picture_item(photograph(name), name, max_side=None) for name in PHOTOGRAPHS[split]]
    crops = product(range(_CROPS_EACH), PHOTOGRAPHS[split])
    return [Item(f"{name} {number}", partial(_crop, name, number), name) for number, name in crops]


def shards(split: str) -> Path:
    if split not in (known := [*PHOTOGRAPHS, *DRAWINGS]):
        raise InputError(f"there is no {PREFIX}{split}; there are {', '.join(PREFIX + name for name in known)}")
    folder = cache_folder() / "bundled-1" / split
    if not (folder / MANIFEST).exists():
        try:
            # In a folder of its own, as another process may be making the same.
            with staged(folder) as staging, closing(Spool(_items(split))) as spool:
                spool.assign("", range(1, spool.size + 1))
                write_splits(spool, [""], staging, "puzzle")
        except InputError:
            if not (folder / MANIFEST).exists():  # otherwise that one was quicker
                raise
    return folder
