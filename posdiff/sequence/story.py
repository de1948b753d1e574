"""Visual stories: each element is an image with its caption."""

from typing import Any, Literal

import numpy as np
from PIL import Image

from posdiff.core.errors import InputError
from posdiff.core.sets import ElementSet, Solution
from posdiff.core.task import Record
from posdiff.io.images import IMAGE_ENDINGS, eight_bit, opaque, read_image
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
            if field is None:
                raise InputError(f"its image {index} is missing")
            pages.append((read_image(record[field], field), caption))
        return pages

    def normalise(self, element: Any, index: int) -> Page:
        if isinstance(element, str | Image.Image):
            element = (None, element) if isinstance(element, str) else (element, None)
        if not isinstance(element, tuple | list) or len(element) != 2 or not isinstance(element[0], Image.Image | None):
            raise InputError(f"this model orders (PIL image, caption) pairs, and element {index} is not one")
        image, caption = element
        return image and opaque(eight_bit(image)), None if caption is None else checked_sentence(caption, index)

    def cost(self, given: ElementSet) -> int:
        return count_tokens(caption or "" for _, caption in given.elements)

    def identity(self, element: Page) -> bytes:
        image, caption = element
        return (caption or "").encode() + (image.tobytes() if image else b"")

    def show(self, given: ElementSet, solution: Solution) -> list[str]:
        return [given.elements[index][1] or "(image)" for index in np.argsort(solution.slots)]
