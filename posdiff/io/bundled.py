"""scikit-image's photographs as shards, for the demo. All are in the public domain, CC0 or free to use."""

from importlib.resources import files
from pathlib import Path

from posdiff.core.errors import InputError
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
}  # fmt: skip


def photograph(name: str) -> Path:
    return Path(str(files("skimage") / "data" / name))


def shards(split: str) -> Path:
    if split not in PHOTOGRAPHS:
        raise InputError(f"there is no {PREFIX}{split}; there are {', '.join(PREFIX + name for name in PHOTOGRAPHS)}")
    folder = cache_folder() / "bundled-1" / split
    if not (folder / MANIFEST).exists():
        items = [picture_item(photograph(name), name, max_side=None) for name in PHOTOGRAPHS[split]]
        try:
            write_splits({"": items}, folder, "puzzle")
        except InputError:
            if not (folder / MANIFEST).exists():  # otherwise another process was quicker
                raise
    return folder
