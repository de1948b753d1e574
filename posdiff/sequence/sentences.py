"""Sentence ordering."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, check_limit
from posdiff.core.sets import ElementSet
from posdiff.core.task import Record
from posdiff.io.shards import metadata
from posdiff.io.text import tidy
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

    def cost(self, given: ElementSet) -> int:
        return count_tokens(given.elements)
