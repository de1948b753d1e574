"""What people type or paste for `posdiff order`: lines, prose, lists, several texts, or JSON."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from posdiff.core.errors import InputError
from posdiff.io.text import json_lines, parse_json, tidy
from posdiff.sequence.readers.lists import read_list, starts_in_a_list
from posdiff.sequence.readers.prose import is_wrapped, split_sentences

Unit = Literal["auto", "sentence", "line", "paragraph"]

_JSON_KEYS = ("sentences", "shuf_sents", "text", "sentence")
_ENGLISH = re.compile(
    "the|and|of|to|is|was|were|are|be|been|it|its|that|this|these|with|for|from|you|your|he|his|she|her|they|their|"
    "we|our|my|have|has|had|not|but|or|at|by|as|which|what|when|then|than|there|into|until|out|up|can|will|would"
)
_LEAST_ENGLISH, _LEAST_WORDS_TO_JUDGE = 0.08, 12


class Typed(NamedTuple):
    """One text to order, and how to write it out again in the form that it came in."""

    elements: list[str]
    write: Callable[[Sequence[str]], str]


def read_typed(text: str, path: Path, unit: Unit = "auto") -> list[Typed]:
    split = partial(split_sentences, language="en")
    if re.match(r'\s*([\[{]\s*)+"', text) or path.suffix.lower() in (".json", ".jsonl"):
        texts = [_from_json(value, f"{path}, {place}", split) for place, value in _json_values(text, path)]
    else:
        blocks = [[line for line in block.split("\n") if tidy(line)] for block in re.split(r"\n\s*\n", text)]
        texts = _from_blocks([block for block in blocks if block], unit, split)
    texts = [one._replace(elements=kept) for one in texts if (kept := [*filter(None, map(tidy, one.elements))])]
    if not texts:
        raise InputError(f"{path} is empty")
    if len(texts) > 1 and all(len(one.elements) == 1 for one in texts):
        return [Typed([one.elements[0] for one in texts], "\n".join)]
    return texts


def _from_blocks(blocks: list[list[str]], unit: Unit, split: Callable[[str], list[str]]) -> list[Typed]:
    if unit == "paragraph" and blocks:
        paragraphs = blocks[0] if len(blocks) == 1 else [" ".join(block) for block in blocks]
        return [_as_list(paragraphs) or Typed(paragraphs, "\n\n".join)]
    if blocks and _may_be_one_list(blocks, split) and (whole := _as_list([*chain(*blocks)])):
        return [whole]
    texts = []
    for lines in blocks:
        sentences = split(" ".join(lines))
        is_prose = unit == "sentence" or (unit == "auto" and (len(lines) == 1 or is_wrapped(lines, sentences)))
        texts.append(_as_list(lines) or (Typed(sentences, " ".join) if is_prose else Typed(lines, "\n".join)))
    return texts


def _may_be_one_list(blocks: list[list[str]], split: Callable[[str], list[str]]) -> bool:
    """A list may have blank lines between its items and below its heading. A paragraph above it is another text."""
    if not starts_in_a_list(top := blocks[0][0]) and len(split(top)) > 1:
        return False
    return all(starts_in_a_list(block[0]) for block in blocks[1:]) and sum(map(bool, map(read_list, blocks))) < 2


def _as_list(lines: list[str]) -> Typed | None:
    if not (listing := read_list(lines)):
        return None

    def write(items: Sequence[str]) -> str:
        marked = [f"{marker} {item}" for marker, item in zip(listing.markers, items, strict=False)]
        return "\n".join([tidy(listing.heading), *marked]).lstrip()

    return Typed(listing.items, write)


def _json_values(text: str, path: Path) -> list[tuple[str, Any]]:
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        if path.suffix.lower() == ".json":
            parse_json(text, str(path))
        return [(f"line {number}", value) for number, value in json_lines(text, path)]
    if isinstance(whole, list) and not all(isinstance(value, str) for value in whole):
        return [(f"entry {number}", value) for number, value in enumerate(whole, 1)]
    return [("line 1", whole)]


def _from_json(value: Any, place: str, split: Callable[[str], list[str]]) -> Typed:
    if isinstance(value, dict):
        value = next((value[key] for key in _JSON_KEYS if key in value), None)
    if isinstance(value, str):
        return Typed(split(value), " ".join)
    if not isinstance(value, list) or not all(isinstance(element, str) for element in value):
        raise InputError(f"{place}: expected a list of sentences, or an object with `sentences` or `text`")
    return Typed(value, " ".join)


def find_element(elements: Sequence[str], wanted: str, option: str) -> int:
    """By its number in the input, from 1, or by some of its words."""
    if wanted.isdecimal() and 1 <= int(wanted) <= len(elements):
        return int(wanted) - 1
    words, folded = tidy(wanted).casefold(), [element.casefold() for element in elements]
    for matches in (str.__eq__, str.startswith, str.__contains__):
        if len(found := [at for at, element in enumerate(folded) if matches(element, words)]) == 1:
            return found[0]
    raise InputError(
        f"{option} {wanted!r} matches {len(found)} of the {len(elements)} elements; give one's words or number"
    )


def looks_english(elements: Sequence[str]) -> bool:
    text = " ".join(elements).casefold()
    words, letters = re.findall(r"[^\W\d_]+", text), [character for character in text if character.isalpha()]
    if 2 * sum(map(str.isascii, letters)) < len(letters):
        return False
    english = [word for word in words if _ENGLISH.fullmatch(word)]
    return len(words) < _LEAST_WORDS_TO_JUDGE or len(english) >= _LEAST_ENGLISH * len(words)
