"""Many puzzles from few pictures."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field

from posdiff.core.grid import Grid, Size
from posdiff.core.section import Grids, Section, SizeField, Sizes, setting
from posdiff.io.images import encode_image, read_image
from posdiff.puzzle import wear
from posdiff.puzzle.pieces import Damage, Pixels, assemble, cut

Share = Annotated[float, Field(ge=0, le=1)]
Decode = Callable[[int | None], Image.Image]  # the picture, with sides of at least so many px; or in full

_PAGE_GROUND = 0.6  # of the pixels
_JPEG_PERIOD = 16  # px: a block of its colour planes
_LEAST_ERODED_SIDE = 8  # px


class Cut(Section):
    """A kind of puzzle whose grid, pieces and erosion belong together."""

    share: Share = setting(..., "Of all puzzles.")
    grids: Grids = setting(..., "To draw from.", min_length=1)
    piece: SizeField = setting(..., "Height x width in px, before erosion.")
    erosion: int = setting(0, "Pixels cut from every side.", ge=0)


class Augment(Section):
    """Applied in training only. A share is that of the puzzles that get the change."""

    crop: float = setting(1.0, "The least part of a picture's width and height that is kept.", gt=0, le=1)
    whole: Share = setting(0.0, "The share that lose only 16 px, so that the frame is nearly the picture's own.")
    flip: Share = setting(0.0, "The share of pictures that are mirrored.")
    native: Share = setting(0.0, "The share cut without resizing, where the picture is large enough.")
    zoom: float = setting(1.0, "The most by which those are then enlarged or reduced.", ge=1)
    oblong: Share = setting(0.0, "The share with about as many cells, in other proportions.")
    pieces: Sizes = setting((), "Piece sizes to draw from, in place of `task.piece`.")
    erosions: tuple[Annotated[int, Field(ge=0)], ...] = setting(
        (), "Erosions to draw from, in place of `task.erosion`."
    )
    cuts: tuple[Cut, ...] = setting((), "Other kinds of puzzle, each a {share, grids, piece, erosion}.")
    page_cuts: tuple[Cut, ...] = setting(
        (), "In place of `cuts`, for pictures that are mostly of one shade, as pages are."
    )
    missing: Share = setting(0.0, "The share that lose up to a fifth of their pieces.")
    rotation: Share = setting(0.0, "The share whose pieces are turned.")
    colour: Share = setting(0.0, "The share with channels mixed up and contrast changed.")
    grey: Share = setting(0.0, "The share made grey.")
    noise: Share = setting(0.0, "The share with added noise.")
    jpeg: Share = setting(0.0, "The share compressed: half before the pieces are shuffled, half after.")
    exposure: Share = setting(0.0, "The share whose highlights are blown out, or whose shadows are black.")
    vivid: Share = setting(0.0, "The share whose detail is moved from brightness into colour.")
    captured: Share = setting(0.0, "The share that are shuffled, and then compressed, resized or photographed.")
    shredded: Share = setting(
        0.0, "The share whose strips are worn and shifted as a shredder and a scanner leave them."
    )

    def cuts_for(self, decode: Decode) -> tuple[Cut, ...]:
        if self.page_cuts and max(shades := decode(None).convert("L").histogram()) > _PAGE_GROUND * sum(shades):
            return self.page_cuts
        return self.cuts

    def shape(
        self, cuts: tuple[Cut, ...], grid: Grid, piece: Size, damage: Damage, rng: np.random.Generator
    ) -> tuple[Grid, Size, Damage]:
        if cuts and (left := np.cumsum([one.share for one in cuts]) > rng.random()).any():
            chosen = cuts[left.argmax()]
            return chosen.grids[rng.integers(len(chosen.grids))], chosen.piece, Damage(chosen.erosion)
        if rng.random() < self.oblong:
            rows = max(1, round(grid.rows * 2 ** rng.uniform(-1, 1)))
            grid = Grid(rows, max(1, round(grid.cells / rows)))
        piece = self.pieces[rng.integers(len(self.pieces))] if self.pieces else piece
        erosion = self.erosions[rng.integers(len(self.erosions))] if self.erosions else damage.erosion
        missing = rng.choice([0.05, 0.1, 0.2]) if rng.random() < self.missing else damage.missing
        may_turn = piece.height == piece.width or (damage.rotation and not self.pieces)
        rotation = (damage.rotation or rng.random() < self.rotation) and may_turn
        return grid, piece, Damage(min(erosion, max(min(piece) - _LEAST_ERODED_SIDE, 0) // 2), missing, rotation)

    def pieces_of(self, decode: Decode, grid: Grid, piece: Size, rng: np.random.Generator) -> Pixels:
        size = np.array(piece.tiled(grid)[::-1])
        taken = size if self.zoom == 1 else np.round(size * self.zoom ** rng.uniform(-1, 1)).astype(int)
        if rng.random() < self.native and (taken <= (image := decode(None)).size).all():
            corner = rng.integers(np.array(image.size) - taken + 1)
            corner -= corner % 8 * rng.integers(2)  # half of them in step with JPEG's blocks
            image = image.crop((*corner, *(corner + taken))).resize(tuple(size), Image.Resampling.BICUBIC)
        else:
            is_whole = self.whole > 0 and rng.random() < self.whole
            share = 1 if is_whole else rng.uniform(self.crop, 1)
            image = decode(math.ceil(size.max() / share))
            kept = np.array(image.size) * share
            if is_whole:
                # If all pictures have one size, the phase of JPEG's blocks and of resizing would tell a piece's place.
                kept = np.maximum(kept - _JPEG_PERIOD, kept * self.crop)
            corner = rng.random(2) * (image.size - kept)
            box = (*corner, *np.minimum(corner + kept, image.size))
            image = image.resize(tuple(size), Image.Resampling.BICUBIC, box)
        pieces = cut(self._recoloured(image, rng), grid)
        if self.shredded and rng.random() < self.shredded:
            return wear.shredded(pieces, rng)
        if self.captured and min(piece) > _LEAST_ERODED_SIDE and rng.random() < self.captured:
            return wear.captured(pieces, grid, rng)
        return self._compressed(pieces, grid, rng)

    def _recoloured(self, image: Image.Image, rng: np.random.Generator) -> Pixels:
        if rng.random() < self.flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if rng.random() < self.colour:
            curves = 255 * np.linspace(0, 1, 256) ** (rng.uniform(0.6, 1.5) * rng.uniform(0.9, 1.1, (3, 1)))
            curves = 128 + (curves - 128) * rng.uniform(0.7, 1.4)
            bands = image.point(curves.round().clip(0, 255).astype(int).ravel().tolist()).split()
            image = Image.merge("RGB", [bands[index] for index in rng.permutation(3)])
        if self.exposure and rng.random() < self.exposure:
            image = wear.exposed(image, rng)
        if self.vivid and rng.random() < self.vivid:
            image = wear.vivid(image, rng)
        if rng.random() < self.grey:
            image = image.convert("L").convert("RGB")
        pixels = np.asarray(image)
        if rng.random() < self.noise:
            grain = rng.standard_normal((*pixels.shape[:2], rng.choice([1, 3])), np.float32) * rng.uniform(0.5, 4)
            pixels = (pixels + grain).round().clip(0, 255).astype(np.uint8)
        return pixels

    def _compressed(self, pieces: Pixels, grid: Grid, rng: np.random.Generator) -> Pixels:
        if rng.random() >= self.jpeg:
            return pieces
        slots = rng.permutation(grid.cells) if rng.integers(2) else np.arange(grid.cells)
        saved = encode_image(assemble(pieces, slots, grid), "jpg", quality=int(rng.integers(60, 96)))
        return cut(np.asarray(read_image(saved, "JPEG")), grid)[slots]
