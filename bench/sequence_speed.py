"""`posdiff order` from start to finish on many frames and pages: python -m bench.sequence_speed VIDEO PDF...

The frames are the video's first, as JPEGs of two sizes. The pages are the first of the PDFs, taken in turn.
"""

import random
import sys
import tempfile
from itertools import islice
from pathlib import Path

import pypdfium2

from bench.commands import cost_of
from posdiff.io.clips import read_frames

FRAMES, PAGES = 500, 100
SIZES = (640, 360), (1920, 1080)


def shuffled(count: int) -> list[int]:
    return random.Random(0).sample(range(count), count)


def write_frames(video: Path, size: tuple[int, int], folder: Path) -> None:
    folder.mkdir()
    frames = islice(read_frames(video), FRAMES)
    for name, frame in zip(shuffled(FRAMES), frames, strict=True):
        frame.convert("RGB").resize(size).save(folder / f"{name:03}.jpg", quality=90)


def write_pages(pdfs: tuple[str, ...], file: Path) -> int:
    joined, mixed = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument.new()
    for pdf in pdfs:
        joined.import_pages(pypdfium2.PdfDocument(pdf))
    mixed.import_pages(joined, shuffled(min(PAGES, len(joined))))
    mixed.save(file)
    return len(mixed)


def timed(source: Path, out: Path) -> str:
    cost = cost_of("order", source, f"--out={out}")
    return f"{cost.seconds:.1f} s, {cost.peak_mib:.0f} MiB"


def main(video: str, *pdfs: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        count = write_pages(pdfs, mixed := Path(scratch, "mixed.pdf"))
        print(f"{count} pages: {timed(mixed, mixed.with_stem('ordered'))}")
        for width, height in SIZES:
            write_frames(Path(video), (width, height), folder := Path(scratch, str(width)))
            print(f"{FRAMES} frames of {width}x{height}: {timed(folder, folder.with_name(f'ordered-{width}'))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
