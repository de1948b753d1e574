"""A folder of tiles, or a zip of one."""

from pathlib import Path

import numpy as np

from posdiff.core.errors import InputError
from posdiff.core.grid import Size
from posdiff.core.limits import MAX_PIECES, check_limit
from posdiff.io.images import find_images
from posdiff.io.rasters import read_rasters
from posdiff.io.zips import as_folder
from posdiff.puzzle.capture.cutting import Hints
from posdiff.puzzle.capture.scrambled import Scrambled
from posdiff.puzzle.capture.strips import as_shreds


def read_tiles(source: Path, hints: Hints) -> Scrambled:
    if hints.gap or hints.crop or hints.corners:
        raise InputError("--gap, --crop and --corners are for one scrambled picture, not for a folder of tiles")
    with as_folder(source) as folder:
        check_limit(len(paths := find_images(folder)), MAX_PIECES, "tiles")
        (tiles, form), names = read_rasters(paths), [path.relative_to(folder).as_posix() for path in paths]
    is_a_row = hints.grid in (None, (1, len(tiles))) and not hints.piece
    if is_a_row and (shreds := as_shreds(tiles, form, names)):
        return shreds
    if hints.piece and all(tile.shape[:2] != hints.piece for tile in tiles):
        raise InputError(f"the pieces are {Size(*tiles[0].shape[:2])} px, not the {hints.piece} of --piece")
    return Scrambled(tiles, form, names, hints.grid, np.arange(len(paths)))
