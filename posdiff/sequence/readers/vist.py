"""VIST's story-in-sequence JSON, with a folder of images, as stories."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from posdiff.core.errors import InputError
from posdiff.core.section import listed
from posdiff.io.images import find_images
from posdiff.io.text import parse_json, read_text, tidy
from posdiff.sequence.readers.story_tables import Entry


class Annotation(BaseModel, coerce_numbers_to_str=True):
    story_id: str
    album_id: str | None = None
    photo: str = Field(validation_alias="photo_flickr_id")
    place: int = Field(validation_alias="worker_arranged_photo_order")
    original_text: str | None = None
    text: str | None = Field(validation_alias=AliasChoices("text", "original_text"))


class StoriesInSequence(BaseModel):
    annotations: list[Annotated[tuple[Annotation], BeforeValidator(listed)]]


def vist_stories(path: Path, images: Path, encoding: str | None) -> Iterator[tuple[str, str | None, list[Entry] | str]]:
    """Each one's name, its album, and its elements or the reason why it has none."""
    stories = defaultdict(list)
    for page in _read_annotations(path, encoding):
        stories[page.story_id].append(page)
    photos = {photo.stem: photo for photo in reversed(find_images(images))}
    for name, pages in stories.items():
        yield name, pages[0].album_id, _entries(sorted(pages, key=lambda page: page.place), photos)


def _read_annotations(path: Path, encoding: str | None) -> list[Annotation]:
    try:
        document = StoriesInSequence.model_validate(parse_json(read_text(path, encoding), str(path)))
    except ValidationError as error:
        place, kind = error.errors()[0]["loc"], error.errors()[0]["type"]
        if len(place) < 2:
            raise InputError(f"{path} has no list of annotations, so it is not a story-in-sequence file") from error
        fault = f"has no {place[3]!r}" if kind == "missing" and place[3:] else "is not in the story-in-sequence layout"
        raise InputError(f"{path}: annotation {int(place[1]) + 1} {fault}") from error
    return [page for (page,) in document.annotations]


def _entries(pages: list[Annotation], photos: dict[str, Path]) -> list[Entry] | str:
    captions = [tidy(page.original_text or page.text or "") for page in pages]
    faults = {
        "empty caption": not all(captions),
        "two pages in one place": len({page.place for page in pages}) < len(pages),
        "missing image": any(page.photo not in photos for page in pages),
    }
    return next(filter(faults.get, faults), None) or [
        (photos[page.photo], caption) for page, caption in zip(pages, captions, strict=True)
    ]
