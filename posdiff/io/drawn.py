"""Printed pages, screens and diagrams, drawn at random in the fonts that matplotlib carries."""

from collections.abc import Sequence
from importlib.resources import files
from random import Random

from PIL import Image, ImageDraw, ImageFont

TRAINING_FONTS = (
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Italic",
    "cmss10", "cmtt10",
)  # fmt: skip
VALIDATION_FONTS = ("cmr10", "cmb10")
TEST_FONTS = ("STIXGeneral", "STIXGeneralItalic", "STIXGeneralBol")

_SHORT_WORDS = "the of and to a in that is was he for it with as his on be at by had not are but from or"
_ONSETS = "b c d f g h j k l m n p r s t v w y z ch sh th st pr tr gr pl qu"
_VOWELS = "a e e e i o u ea ou ie"
_CODAS = "   n r s t l d m x ng nt ss ck"  # three are empty

Colour = tuple[int, ...]
Box = tuple[int, int, int, int]


def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    path = files("matplotlib") / "mpl-data/fonts/ttf" / f"{name}.ttf"
    return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)


def _word(rng: Random) -> str:
    if rng.random() < 0.4:
        return rng.choice(_SHORT_WORDS.split())
    word = "".join(rng.choice(part.split(" ")) for part in (_ONSETS, _VOWELS, _CODAS) * rng.randint(1, 3))
    return (word.title() if rng.random() < 0.12 else word) + rng.choice([""] * 12 + [",", "."])


def _colour(rng: Random, least: int = 0, most: int = 255) -> Colour:
    return tuple(rng.randint(least, most) for _ in range(3))


def _write(pen: ImageDraw.ImageDraw, box: Box, font: ImageFont.FreeTypeFont, ink: Colour, rng: Random) -> None:
    """Fills the box with paragraphs, ragged or justified."""
    left, top, right, bottom = box
    pitch, space = round(font.size * rng.uniform(1.15, 1.7)), font.getlength(" ")
    justified, breaks = rng.random() < 0.4, rng.choice([0, 0.1, 0.2])
    for y in range(top, bottom - pitch + 1, pitch):
        last = rng.random() < breaks
        room, words = (right - left) * (rng.uniform(0, 0.9) if last else 1), []
        while (length := font.getlength(word := _word(rng))) <= room:
            words.append((word, length))
            room -= length + space
        x, spare = float(left), 0 if last or not justified else (room + space) / max(len(words) - 1, 1)
        for word, length in words:
            pen.text((round(x), y), word, ink, font)
            x += length + space + spare


def page(rng: Random, size: tuple[int, int], fonts: Sequence[str]) -> Image.Image:
    """`size` is (width, height), here and below."""
    (width, height), clean = size, rng.random() < 0.7
    image = Image.new("RGB", size, (255, 255, 255) if clean else _colour(rng, 225))
    font = _font(rng.choice(fonts), max(9, round(width / rng.uniform(35, 70))))
    side, top = (round(extent * rng.uniform(0.03, 0.12)) for extent in size)
    ink = (0, 0, 0) if clean else _colour(rng, 0, 70)
    _write(ImageDraw.Draw(image), (side, top, width - side, height - top), font, ink, rng)
    return image


def screen(rng: Random, size: tuple[int, int], fonts: Sequence[str]) -> Image.Image:
    """Panels within panels, light or dark, which hold text or buttons."""
    image, dark = Image.new("RGB", size), rng.random() < 0.3
    pen, font = ImageDraw.Draw(image), _font(rng.choice(fonts), rng.randint(11, 20))
    ground, ink = ((10, 70), _colour(rng, 190)) if dark else ((215, 255), _colour(rng, 0, 70))
    panels: list[Box] = [(0, 0, *size)]
    while panels:
        left, top, right, bottom = box = panels.pop()
        if min(right - left, bottom - top) > rng.uniform(100, 500):
            x, y = (round(rng.uniform(0.1, 0.9) * (end - start)) + start for start, end in (box[::2], box[1::2]))
            beside = [(left, top, x, bottom), (x, top, right, bottom)]
            panels += rng.choice([beside, [(left, top, right, y), (left, y, right, bottom)]])
            continue
        pen.rectangle(box, _colour(rng, *ground), _colour(rng, 90, 190))
        if rng.random() < 0.6:
            _write(pen, (left + 8, top + 6, right - 8, bottom - 6), font, ink, rng)
            continue
        for y in range(top + 8, bottom - 36, rng.randint(36, 70)):
            for x in range(left + 8, right - 100, rng.randint(100, 160)):
                pen.rounded_rectangle((x, y, x + 92, y + 28), 6, _colour(rng))
                pen.text((x + 8, y + 4), _word(rng)[:7], ink, font)
    return image


def diagram(rng: Random, size: tuple[int, int], fonts: Sequence[str]) -> Image.Image:
    """Labelled shapes and lines between them, drawn at twice the size so that edges come out smooth."""
    width, height = (2 * extent for extent in size)
    image = Image.new("RGB", (width, height), rng.choice([(255, 255, 255), _colour(rng, 200)]))
    pen, font = ImageDraw.Draw(image), _font(rng.choice(fonts), rng.randint(22, 44))
    if rng.random() < 0.5:
        for at in range(0, max(width, height), rng.randint(40, 200)):
            pen.line([(at, 0), (at, height)], "silver", 2)
            pen.line([(0, at), (width, at)], "silver", 2)
    points = [(rng.randrange(width), rng.randrange(height)) for _ in range(rng.randint(20, 70))]
    for point in points:
        pen.line([point, rng.choice(points)], _colour(rng, 0, 200), rng.randint(2, 8))
    for x, y in points:
        across, down = rng.randint(30, 200), rng.randint(30, 140)
        shape = rng.choice([pen.ellipse, pen.rectangle])
        shape((x - across, y - down, x + across, y + down), _colour(rng, 90), _colour(rng, 0, 90), rng.randint(1, 6))
        pen.text((x, y), _word(rng), "black", font, "mm")
    return image.reduce(2)
