"""What a PDF's pages show, and the same file with its pages moved. Labels and bookmarks are never read."""

import ctypes
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from PIL import Image

from posdiff.core.errors import InputError, first_line
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, MAX_SENTENCES, check_limit
from posdiff.io.staging import staged

_MARGIN = 0.09  # of the height: where running heads and page numbers lie
_HYPHEN_AT_A_LINE_END = re.compile("[\x02\ufffe]")  # as PDFium marks it
_one_at_a_time = threading.RLock()  # PDFium is not thread-safe


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pypdfium2.raw

    try:
        with _one_at_a_time, closing(pypdfium2.PdfDocument(path)) as document:
            yield document
    except (pypdfium2.PdfiumError, OSError) as error:
        if "password" in str(error).lower():
            raise InputError(f"{path} is encrypted; save a copy that needs no password") from error
        if getattr(error, "err_code", None) == pypdfium2.raw.FPDF_ERR_SUCCESS:  # which pypdfium2 raises for no pages
            raise InputError(f"{path} has no pages") from error
        cause = "it does not exist" if not path.exists() else first_line(error)
        raise InputError(f"cannot read {path} as a PDF: {cause}") from error


def page_count(path: Path) -> int:
    with _opened(path) as document:
        return len(document)


def read_pdf(path: Path, max_side: int) -> Iterator[tuple[Image.Image, str]]:
    """Each page as a small picture, and its lines of text."""
    with _opened(path) as document:
        check_limit(len(document), MAX_SENTENCES, f"pages in {path}")
        for page in document:
            with closing(page):
                yield page.render(scale=max_side / max(page.get_size())).to_pil().convert("RGB"), _text(page)


def _text(page: Any) -> str:
    """The top margin comes first and the bottom one last, in whichever order they were drawn."""
    (left, bottom, right, top), text = page.get_bbox(), page.get_textpage()
    edges = top, top - _MARGIN * (top - bottom), bottom + _MARGIN * (top - bottom), bottom
    boxes = list(map(text.get_rect, range(text.count_rects())))
    for _ in range(2):  # a line that an edge runs through belongs to the body
        upper = max([edges[1], *(box[3] for box in boxes if box[1] < edges[1] < box[3])])
        lower = min([edges[2], *(box[1] for box in boxes if box[1] < edges[2] < box[3])])
        edges = top, upper, lower, bottom
    bands = (text.get_text_bounded(left, low + 0.01, right, high - 0.01) for high, low in pairwise(edges))
    whole, half = _HYPHEN_AT_A_LINE_END.sub("-\n", "\n".join(bands)), MAX_SENTENCE_CHARACTERS // 2
    return whole if len(whole) < 2 * half else f"{whole[: half - 1]}\n{whole[-half:]}"


def write_moved(source: Path, order: Sequence[int], target: Path) -> None:
    """`order` lists the source's pages, first to last. Links and bookmarks follow them."""
    import pypdfium2.raw

    with _opened(source) as document, staged(target) as staging:
        if not pypdfium2.raw.FPDF_MovePages(document, (ctypes.c_int * len(order))(*order), len(order), 0):
            raise InputError(f"cannot move the pages of {source}; its page tree is broken")
        document.save(staging)
