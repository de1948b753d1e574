"""Sentence ordering."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, check_limit
from posdiff.core.sets import ElementSet
from posdiff.core.task import Record
from posdiff.io.shards import metadata
from posdiff.io.text import read_input, tidy
from posdiff.sequence.readers.spans import Request, Unit
from posdiff.sequence.task import SequenceTask

_TOKEN = re.compile(r"[a-zA-Z]+|\S")


def stored_sentences(record: Record) -> list[Any]:
    sentences = metadata(record).get("sentences")
    if not isinstance(sentences, list):
        raise InputError("it has no list of sentences")
    return sentences


def checked_sentence(sentence: Any, index: int) -> str:
    if not isinstance(sentence, str):
        raise InputError(f"this model orders sentences, but element {index} is a {type(sentence).__name__}")
    if not (sentence := tidy(sentence)):
        raise InputError(f"sentence {index} is empty")
    check_limit(len(sentence), MAX_SENTENCE_CHARACTERS, f"characters in sentence {index}")
    return sentence


def count_tokens(sentences: Iterable[str]) -> int:
    """Words and marks, and two special tokens a sentence: near enough to any tokeniser's count."""
    return sum(len(_TOKEN.findall(sentence)) + 2 for sentence in sentences)


class SentencesTask(SequenceTask):
    kind: Literal["sentences"] = "sentences"

    element = "text"

    def elements(self, record: Record) -> list[Any]:
        return stored_sentences(record)

    def normalise(self, element: Any, index: int) -> str:
        return checked_sentence(element, index)

    def packer(self) -> Callable[..., Iterable[Any]]:
        from posdiff.sequence.readers.texts import text_items

        return text_items

    def requests(self, path: Path, unit: Unit, encoding: str | None) -> list[Request]:
        from posdiff.sequence.readers.captions import story_request
        from posdiff.sequence.readers.media import is_media
        from posdiff.sequence.readers.picture_rows import names_pictures
        from posdiff.sequence.readers.requests import read_requests

        if is_media(path):
            raise InputError(f"{path} holds pages or pictures, which this model cannot see; leave out --model")
        text = read_input(path, encoding)
        if unit == "auto" and names_pictures(text, path):
            story_request(text, path)  # a picture that is missing is named first
            raise InputError(
                f"{path} lists pictures, which this model cannot see; leave out --model, or add --unit line"
            )
        return read_requests(text, path, unit)

    def cost(self, given: ElementSet) -> int:
        return count_tokens(given.elements)
