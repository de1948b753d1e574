"""Pages of PDFs as grey pictures, to shred: python -m bench.render_pages PDF_FOLDER OUT_FOLDER"""

import sys
from pathlib import Path

import pypdfium2

SCALE = 150 / 72
MARGINS = 40, 90, 40, 90  # points, at the left, bottom, right and top

if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True)
    for path in sorted(source.rglob("*.pdf")):
        for number, page in enumerate(pypdfium2.PdfDocument(path)):
            page.render(SCALE, crop=MARGINS, grayscale=True).to_pil().save(out / f"{path.stem}-{number}.png")
