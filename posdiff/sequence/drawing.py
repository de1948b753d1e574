"""Pictures of a sequence being ordered."""

from collections.abc import Sequence
from textwrap import wrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from posdiff.core.sets import ElementSet, Floats, Solution
from posdiff.io.charts import chart, draw_paths, rendered, slot_colours
from posdiff.io.text import tidy

_LABEL_CHARACTERS = 70
_THUMBNAIL, _GAP, _CAPTION_HEIGHT, _FONT_SIZE = 192, 8, 48, 12  # px
_THUMBNAILS_ACROSS, _CAPTION_CHARACTERS = 10, 28


def _label(text: str) -> str:
    return text if len(text) <= _LABEL_CHARACTERS else text[: _LABEL_CHARACTERS - 1] + "…"


def plot_ranks(given: ElementSet, solution: Solution, path: Floats, title: str, shown: object) -> Image.Image:
    """`shown` labels the rows, if it is a list of lines."""
    count = len(given)
    axes = chart((9, min(1.2 + 0.32 * count, 40)), title)
    axes.set(xlim=(0, count + 1), ylim=(count - 0.4, -0.6), xlabel="position")
    points = np.stack(np.broadcast_arrays(path[..., 1] + 1, solution.slots), -1)
    draw_paths(axes, points, slot_colours(given, solution), 80)
    labels = list(map(_label, shown)) if isinstance(shown, list) else range(1, count + 1)
    axes.set_yticks(range(count), labels, parse_math=False)
    return rendered(axes.figure)


def thumbnails(given: ElementSet, solution: Solution, names: Sequence[str]) -> Image.Image:
    """The pictures in their order, each above its place, its confidence, and its name."""
    from matplotlib.font_manager import findfont

    columns = min(len(given), _THUMBNAILS_ACROSS)
    rows, step = -(-len(given) // columns), np.array([_THUMBNAIL + _GAP, _THUMBNAIL + _GAP + _CAPTION_HEIGHT])
    sheet = Image.new("RGB", (step * (columns, rows) + _GAP).tolist(), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(findfont("DejaVu Sans"), _FONT_SIZE)
    for (image, _), slot, chance, name in zip(given.elements, solution.slots, solution.confidence, names, strict=True):
        left, top = (_GAP + step * divmod(slot, columns)[::-1]).tolist()
        if image:
            sheet.paste(ImageOps.pad(image, (_THUMBNAIL, _THUMBNAIL), color="white"), (left, top))
        words = wrap(tidy(name), _CAPTION_CHARACTERS, max_lines=2, placeholder="…")
        pen.text((left, top + _THUMBNAIL + 2), "\n".join([f"{slot + 1}: {chance:.0%} sure", *words]), "black", font)
    return sheet
