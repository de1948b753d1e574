"""VIST's story-in-sequence JSON, with a folder of images, as items."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from posdiff.core.errors import InputError
from posdiff.core.section import listed
from posdiff.io.images import find_images
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.pack.pictures import stored_picture
from posdiff.io.text import parse_json, read_text, tidy
from posdiff.sequence.readers.texts import check_sentences, fingerprint


class Annotation(BaseModel, coerce_numbers_to_str=True):
    story_id: str
    album_id: str | None = None
    photo: str = Field(validation_alias="photo_flickr_id")
    place: int = Field(validation_alias="worker_arranged_photo_order")
    original_text: str | None = None
    text: str | None = Field(validation_alias=AliasChoices("text", "original_text"))


class StoriesInSequence(BaseModel):
    annotations: list[Annotated[tuple[Annotation], BeforeValidator(listed)]]


def story_items(path: Path, images: Path, max_side: int | None, encoding: str | None = None) -> list[Item]:
    stories = defaultdict(list)
    for page in _read_annotations(path, encoding):
        stories[page.story_id].append(page)
    photos = {photo.stem: photo for photo in reversed(find_images(images))}
    return [
        Item(name, pages[0].album_id or name, partial(_load, pages, photos, max_side))
        for name, pages in stories.items()
    ]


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


def _load(pages: list[Annotation], photos: dict[str, Path], max_side: int | None) -> Content:
    pages = sorted(pages, key=lambda page: page.place)
    captions, fields = [tidy(page.original_text or page.text or "") for page in pages], {}
    check_sentences(captions)
    if not all(captions):
        raise Dropped("empty caption")
    if len({page.place for page in pages}) < len(pages):
        raise Dropped("two pages in one place")
    for index, path in enumerate(photos.get(page.photo) for page in pages):
        if path is None:
            raise Dropped("missing image")
        try:
            ending, data, _ = stored_picture(path, max_side)
        except InputError as error:
            raise Dropped("unreadable image") from error
        fields[f"{index}.{ending}"] = data
    return Content(fields, {"sentences": captions}, fingerprint(captions))
