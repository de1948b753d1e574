"""VIST's story-in-sequence JSON, with a folder of images, as items."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from posdiff.data.images import find_images
from posdiff.data.pack.item import Content, Dropped, Item
from posdiff.data.pack.pictures import stored_picture
from posdiff.data.pack.texts import check_sentences, fingerprint
from posdiff.data.text_files import parse_json, read_text, tidy
from posdiff.errors import InputError


class Page(NamedTuple):
    place: int
    photo: str
    caption: str
    album: str


def story_items(annotations: Path, images: Path, max_side: int | None) -> list[Item]:
    stories = _read_stories(annotations)
    photos = {path.stem: path for path in reversed(find_images(images))}
    return [
        Item(
            name,
            pages[0].album,
            partial(_load, sorted(pages), [photos.get(page.photo) for page in sorted(pages)], max_side),
        )
        for name, pages in stories.items()
    ]


def _read_stories(path: Path) -> dict[str, list[Page]]:
    document = parse_json(read_text(path), str(path))
    if not isinstance(document, dict) or not isinstance(document.get("annotations"), list):
        raise InputError(f"{path} has no list of annotations, so it is not a story-in-sequence file")
    stories = defaultdict(list)
    for number, wrapped in enumerate(document["annotations"], 1):
        try:
            (entry,) = wrapped if isinstance(wrapped, list) else [wrapped]
            text = (entry["original_text"] or entry.get("text")) if "original_text" in entry else entry["text"]
            story, caption = str(entry["story_id"]), tidy(text or "")
            place, album = int(entry["worker_arranged_photo_order"]), str(entry.get("album_id", story))
            stories[story].append(Page(place, str(entry["photo_flickr_id"]), caption, album))
        except KeyError as error:
            raise InputError(f"{path}: annotation {number} has no {error}") from error
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"{path}: annotation {number} is not in the story-in-sequence layout") from error
    return stories


def _load(pages: list[Page], paths: list[Path | None], max_side: int | None) -> Content:
    captions, fields = [page.caption for page in pages], {}
    check_sentences(captions)
    if not all(captions):
        raise Dropped("empty caption")
    if len({page.place for page in pages}) < len(pages):
        raise Dropped("two pages in one place")
    for index, path in enumerate(paths):
        if path is None:
            raise Dropped("missing image")
        try:
            ending, data, _ = stored_picture(path, max_side)
        except InputError as error:
            raise Dropped("unreadable image") from error
        fields[f"{index}.{ending}"] = data
    return Content(fields, {"sentences": captions}, fingerprint(captions))
