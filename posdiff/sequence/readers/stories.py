"""Stories as items: from tables, VIST's layout, folders of numbered pictures, videos and PDFs."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCES
from posdiff.io.clips import CLIP_ENDINGS, frame_count, is_video, read_frames
from posdiff.io.images import IMAGE_ENDINGS, encode_image, find_images, thumbnail
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.pack.pictures import MaxSide, Picture, stored_picture
from posdiff.io.pdfs import is_pdf, page_count, read_pdf
from posdiff.io.text import text_chunks, tidy_lines
from posdiff.sequence.readers.media import caption_of
from posdiff.sequence.readers.story_tables import Entry, table_stories
from posdiff.sequence.readers.texts import check_sentences, fingerprint
from posdiff.sequence.readers.vist import vist_stories

_VIST_KEY = re.compile(r'"(annotations|albums|images|info)"\s*:\s*[\[{]')
_LARGEST_SIDE = 1024  # of a page or frame, with no --max-side


class _Settings(NamedTuple):
    max_side: int | None
    lengths: range
    frames: int
    step: int


def story_items(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="Tables of story, picture and caption; VIST's JSON; PDFs; videos; or folders of those last two, or of "
            "numbered pictures."
        ),
    ],
    images: Annotated[Path | None, typer.Option(help="The folder of the images, if not that of the table.")] = None,
    max_side: MaxSide = 384,
    shortest: Annotated[int, typer.Option(min=2, help="Leave out stories of fewer elements.")] = 2,
    longest: Annotated[int, typer.Option(min=2, max=MAX_SENTENCES, help="And those of more.")] = MAX_SENTENCES,
    frames: Annotated[int, typer.Option(min=2, max=MAX_SENTENCES, help="Taken from the middle of a video.")] = 16,
    step: Annotated[int, typer.Option(min=1, help="From one of those to the next, if the video is long enough.")] = 4,
    encoding: str | None = None,
) -> Iterator[Item]:
    """Sequences of pictures, captions or both."""
    settings = _Settings(max_side, range(shortest, longest + 1), frames, step)
    for path in paths:
        if path.is_dir():
            yield from _in_folder(path, settings, encoding)
        elif is_pdf(path) or path.suffix.lower() in CLIP_ENDINGS:
            yield _of_one_file(path, path.name, settings)
        elif path.suffix.lower() == ".json" and _is_vist(path, encoding):
            for name, album, entries in vist_stories(path, images or path.parent, encoding):
                yield _of_entries(name, entries, settings, album)
        else:
            yield from (_of_entries(*story, settings) for story in table_stories(path, images or path.parent, encoding))


def _is_vist(path: Path, encoding: str | None) -> bool:
    """It is one object, and a table is several."""
    start = next(text_chunks(path, encoding), "").lstrip()
    return start.startswith("{") and (bool(_VIST_KEY.search(start)) or not re.search(r"}\s*\n\s*{", start))


def _in_folder(folder: Path, settings: _Settings, encoding: str | None) -> Iterator[Item]:
    """The pictures of each folder are a story, and a .txt of a picture's name is its caption."""
    files = sorted(path for path in folder.rglob("*") if not path.name.startswith("."))
    whole = [path for path in files if is_pdf(path) or is_video(path)]
    yield from (_of_one_file(path, path.relative_to(folder).as_posix(), settings) for path in whole)
    if whole and not any(path.suffix.lower()[1:] in IMAGE_ENDINGS for path in files):
        return
    stories: dict[Path, list[Entry]] = {}
    for picture in find_images(folder, beside=(".txt", *{path.suffix.lower() for path in whole})):
        stories.setdefault(picture.parent, []).append((picture, caption_of(picture, encoding)))
    for parent, entries in stories.items():
        yield _of_entries(parent.relative_to(folder).as_posix() if parent != folder else folder.name, entries, settings)


def _of_entries(name: str, entries: list[Entry] | str, settings: _Settings, group: str | None = None) -> Item:
    files = () if isinstance(entries, str) else tuple(one for one, _ in entries if isinstance(one, Path))
    return Item(name, partial(_content, partial(_given, entries), settings), group, files)


def _of_one_file(path: Path, name: str, settings: _Settings) -> Item:
    return Item(
        name, partial(_content, partial(_pages if is_pdf(path) else _frames, path, settings), settings), None, (path,)
    )


def _given(entries: list[Entry] | str) -> list[Entry]:
    if isinstance(entries, str):
        raise Dropped(entries)
    return entries


def _held(image: Image.Image, path: Path) -> Picture:
    return Picture(str(path), encode_image(image, "jpg"))


def _pages(path: Path, settings: _Settings) -> Iterator[Entry]:
    _check_length(page_count(path), settings)
    return ((_held(image, path), text) for image, text in read_pdf(path, settings.max_side or _LARGEST_SIDE))


def _frames(path: Path, settings: _Settings) -> Iterator[Entry]:
    count = frame_count(path)
    step = max(1, min(settings.step, (count - 1) // (settings.frames - 1)))
    first = max(0, count - 1 - step * (settings.frames - 1)) // 2
    frames = read_frames(path, range(first, first + step * settings.frames, step))
    return ((_held(thumbnail(frame, settings.max_side or _LARGEST_SIDE), path), None) for frame in frames)


def _check_length(length: int, settings: _Settings) -> None:
    if length not in settings.lengths:
        raise Dropped(f"not of {settings.lengths[0]} to {settings.lengths[-1]} elements")


def _content(read: Callable[[], Iterable[Entry]], settings: _Settings) -> Content:
    try:
        entries = [(picture, tidy_lines(caption or "") or None) for picture, caption in read()]
    except InputError as error:
        raise Dropped("unreadable file", str(error)) from error
    _check_length(len(entries), settings)
    check_sentences(texts := [caption or "" for _, caption in entries])
    if (None, None) in entries:
        raise Dropped("an element with no picture and no caption")
    fields, digests = {}, []
    for index, (picture, _) in enumerate(entries):
        if picture:
            try:
                ending, data, digest = stored_picture(picture, settings.max_side)
            except InputError as error:
                raise Dropped("unreadable image", str(error)) from error
            fields[f"{index}.{ending}"] = data
            digests.append(digest)
    metadata: dict[str, Any] = {"sentences": [caption for _, caption in entries]}
    if absent := [index for index, (picture, _) in enumerate(entries) if not picture]:
        metadata["no_picture"] = absent
    return Content(fields, metadata, fingerprint(texts if all(texts) else [*texts, *digests]))
