"""A PDF, a folder or zip of pictures, or a clip, as a request that can write itself out in a new order."""

import re
import shutil
import tempfile
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar

from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCES, check_limit
from posdiff.core.sets import Ints
from posdiff.io.clips import CLIP_ENDINGS, is_gif, read_frames, write_gif
from posdiff.io.images import find_images, read_thumbnail, thumbnail
from posdiff.io.outputs import check_replaceable, remember
from posdiff.io.pdfs import is_pdf, read_pdf, write_moved
from posdiff.io.staging import staged
from posdiff.io.text import read_text, tidy, tidy_lines
from posdiff.io.zips import as_folder, is_folder
from posdiff.sequence.readers.spans import Passage, Request, listing

_SIDE = 256  # px; memory must not grow with the pixels
_WORDS_SHOWN = 8
_USUAL_DURATION = 100  # ms


@dataclass(frozen=True)
class MediaRequest(Request):
    path: Path = Path()

    outputs: ClassVar[str]  # what `save` can write, in words

    @abstractmethod
    def can_save(self, out: Path) -> bool: ...

    @abstractmethod
    def save(self, order: Ints, out: Path, overwrite: bool) -> None:
        """`order` lists the elements, first to last."""


class PdfRequest(MediaRequest):
    outputs = "a .pdf"

    def can_save(self, out: Path) -> bool:
        return is_pdf(out)

    def save(self, order: Ints, out: Path, overwrite: bool) -> None:
        write_moved(self.path, order.tolist(), out)
        remember(out)


class PicturesRequest(MediaRequest):
    outputs = "a folder, a .gif"

    def can_save(self, out: Path) -> bool:
        return out.is_dir() or not out.suffix or is_gif(out)

    def save(self, order: Ints, out: Path, overwrite: bool) -> None:
        if is_folder(self.path):
            with as_folder(self.path) as folder:
                names = self.passage.ordered(self.source, order.argsort())
                return self._save([folder / name for name in names], [_USUAL_DURATION] * len(order), out, overwrite)
        with tempfile.TemporaryDirectory() as scratch:
            files, durations = [Path(scratch, f"frame-{number + 1}.png") for number in range(len(order))], []
            for file, frame in zip(files, read_frames(self.path), strict=True):
                frame.save(file, compress_level=1)
                durations.append(frame.info.get("duration") or _USUAL_DURATION)
            self._save([files[at] for at in order], [durations[at] for at in order], out, overwrite)

    def _save(self, files: list[Path], durations: list[int], out: Path, overwrite: bool) -> None:
        if not is_gif(out):
            return _copy_into(out, files, overwrite)
        write_gif(files, durations, self.path, out)
        remember(out)


def _copy_into(out: Path, files: list[Path], overwrite: bool) -> None:
    """With their captions, and with places before their names. The copies of an earlier order are removed."""
    targets = {
        out / f"{place:03}-{one.name}": one
        for place, file in enumerate(files, 1)
        for one in (file, file.with_suffix(".txt"))
        if one.is_file()
    }
    for target in () if overwrite else targets:
        check_replaceable(target)
    earlier = {
        path for path in out.glob("*") if re.match(r"\d{3}-", path.name) and path.is_file() and path.stat().st_size
    }
    for target, file in targets.items():
        with staged(target) as staging:
            shutil.copyfile(file, staging)
        remember(target)
    for path in earlier.difference(targets):
        with suppress(InputError):
            check_replaceable(path)
            path.unlink()


def is_media(path: Path) -> bool:
    return is_folder(path) or is_pdf(path) or path.suffix.lower() in CLIP_ENDINGS


def media_request(path: Path, encoding: str | None = None) -> MediaRequest:
    if is_pdf(path):
        pages = [(image, text if tidy(text) else None) for image, text in read_pdf(path, _SIDE)]
        words = [tidy(text or "").split()[:_WORDS_SHOWN] for _, text in pages]
        source, listed = listing([" ".join([f"page {at}:", *one]) for at, one in enumerate(words, 1)], "\n")
        # So that --first finds any of a page's words.
        elements = [
            one._replace(reading=f"{one.reading} {text or ''}")
            for one, (_, text) in zip(listed.elements, pages, strict=True)
        ]
        return PdfRequest(str(path), source, Passage(elements), content=list(pages), path=path)
    if is_folder(path):
        with as_folder(path) as folder:
            check_limit(len(files := find_images(folder, beside=(".txt",))), MAX_SENTENCES, f"pictures in {path}")
            names = [file.relative_to(folder).as_posix() for file in files]
            return _pictures(path, names, [(read_thumbnail(file, _SIDE), caption_of(file, encoding)) for file in files])
    frames = [thumbnail(frame, _SIDE) for frame in islice(read_frames(path), MAX_SENTENCES + 1)]
    if not 1 < len(frames) <= MAX_SENTENCES:
        count = f"more than the limit of {MAX_SENTENCES} frames" if len(frames) > 1 else "only one picture"
        raise InputError(f"{path} holds {count}")
    return _pictures(path, [f"frame {number + 1}" for number in range(len(frames))], [(one, None) for one in frames])


def caption_of(picture: Path, encoding: str | None) -> str | None:
    """From the .txt of its name."""
    return (tidy_lines(read_text(file, encoding)) or None) if (file := picture.with_suffix(".txt")).is_file() else None


def _pictures(path: Path, names: list[str], content: list[tuple[Image.Image, str | None]]) -> PicturesRequest:
    return PicturesRequest(str(path), *listing(names, "\n"), content=content, path=path)
