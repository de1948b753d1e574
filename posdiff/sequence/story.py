"""Visual stories: each element is an image with its caption."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Solution
from posdiff.core.task import Record
from posdiff.io.images import IMAGE_ENDINGS, eight_bit, opaque, read_image
from posdiff.io.shards import metadata
from posdiff.io.text import read_input, tidy_lines
from posdiff.sequence.readers.spans import Request, Unit
from posdiff.sequence.sentences import checked_sentence, count_tokens, stored_sentences
from posdiff.sequence.task import SequenceTask

Page = tuple[Image.Image | None, str | None]  # a model of one modality needs only its own


class StoryTask(SequenceTask):
    kind: Literal["story"] = "story"

    element = "captioned image"
    headline = "spearman"

    def elements(self, record: Record) -> list[Page]:
        pages: list[Page] = []
        for index, caption in enumerate(stored_sentences(record)):
            field = next((name for ending in IMAGE_ENDINGS if (name := f"{index}.{ending}") in record), None)
            if field is None and index not in metadata(record).get("no_picture", ()):
                raise InputError(f"its image {index} is missing")
            pages.append((read_image(record[field], field) if field else None, caption))
        return pages

    def normalise(self, element: Any, index: int) -> Page:
        if isinstance(element, str | Image.Image):
            element = (None, element) if isinstance(element, str) else (element, None)
        if not isinstance(element, tuple | list) or len(element) != 2 or not isinstance(element[0], Image.Image | None):
            raise InputError(f"this model orders (PIL image, caption) pairs, and element {index} is not one")
        image, caption = element
        if caption is not None or image is None:
            checked_sentence(caption, index)
        return image and opaque(eight_bit(image)), caption and tidy_lines(caption)

    def packer(self) -> Callable[..., Iterable[Any]]:
        from posdiff.sequence.readers.stories import story_items

        return story_items

    def requests(self, path: Path, unit: Unit, encoding: str | None) -> list[Request]:
        from posdiff.sequence.readers.captions import story_request
        from posdiff.sequence.readers.media import is_media, media_request

        if is_media(path):
            return [media_request(path, encoding)]
        return [story_request(read_input(path, encoding), path)]

    def cost(self, given: ElementSet) -> int:
        return count_tokens(caption or "" for _, caption in given.elements)

    def identity(self, element: Page) -> bytes:
        image, caption = element
        return (caption or "").encode() + (image.tobytes() if image else b"")

    def show(self, given: ElementSet, solution: Solution) -> list[str]:
        return [given.elements[index][1] or "(image)" for index in np.argsort(solution.slots)]
