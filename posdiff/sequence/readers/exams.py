"""What an exam question has round its list: instructions, fixed first and last sentences, and possible answers."""

import re
from collections.abc import Sequence

from posdiff.sequence.readers.lists import Item

_INSTRUCTION = re.compile(r"\b((re-?)?(arrang|order)|sequenc|jumbled|directions?\b|labell?ed)", re.IGNORECASE)
_FIXED = r"\b(fixed|stays?|remains?|(is|are) (already )?in (its|their|the (correct|right|proper)) (place|position))"
_LEAST_CHOICE = 3  # labels; two may be a word or a number


def is_instruction(text: str) -> bool:
    return bool(_INSTRUCTION.search(text))


def offers_answers(text: str, labels: Sequence[str]) -> bool:
    """As in "(a) BDAC  (b) B-A-C-D"."""
    words = re.findall(r"[A-Z\d]+|[a-z]+", re.sub(r"[ \t,>→–-]", "", text))
    return len(labels) >= _LEAST_CHOICE and any(sorted(word) == sorted(labels) for word in words)


def given_ends(items: Sequence[Item], listed: range) -> dict[int, int]:
    """Item -> rank, for the sentences beside a list of letters that are marked as S1 and S6, or as 1 and 6."""
    if not items[listed.start].label.isalpha():
        return {}
    beside = {items[at].label: at for at in (listed.start - 2, listed.start - 1, listed.stop) if 0 <= at < len(items)}
    for prefix in ("S", ""):
        ends = {
            beside[label]: rank
            for label, rank in ((f"{prefix}1", 0), (f"{prefix}{len(listed) + 2}", -1))
            if label in beside
        }
        is_unbroken = len(ends) + len(listed) == max([*ends, listed[-1]]) - min([*ends, listed[0]]) + 1
        if is_unbroken and len(ends) >= (1 if prefix else 2):  # a lone "1." numbers the question
            return ends
    return {}


def ends_said_to_be_fixed(instruction: str, count: int) -> dict[int, int]:
    """Element -> rank, from words such as "the first and the last sentence are fixed"."""
    said = {"first": (0, 0), "last": (count - 1, -1)}
    return dict(pin for word, pin in said.items() if re.search(rf"\b{word}\b[^.]*{_FIXED}", instruction, re.IGNORECASE))
