"""What is read of an element that is too long: a sentence's beginning, and both ends of a paragraph."""

import re

_SENTENCE_BREAK = re.compile(r"""[a-z)\]]{2}[.!?]["”’']?\s+["“‘']?[A-Z]""")


def is_paragraph(text: str) -> bool:
    return bool(_SENTENCE_BREAK.search(text))


def both_ends(tokens: list[int], limit: int) -> list[int]:
    return tokens if len(tokens) <= limit else tokens[: limit - limit // 2] + tokens[-(limit // 2) :]
