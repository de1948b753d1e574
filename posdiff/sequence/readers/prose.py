"""From a text to its sentences, with no mark left that tells which came first or last."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import sentencex

from posdiff.core.errors import InputError
from posdiff.io.console import log
from posdiff.io.text import tidy

EOS = re.compile("<eos>", re.IGNORECASE)
FINISHED = re.compile(r"""[.!?…:。！？]["'”’)\]]*\s*$""")

# Nearly always after the last sentence. A lone letter counts only after a stop, as a[i] is none.
_NOTE = r"\d+|citation needed|clarification needed|(?:note|nb|n) ?\d+"
_CITATION = re.compile(rf"""(?<=[.!?"”])(?:\[(?:{_NOTE}|[a-z])\])+(?!(?-i:[a-z]))|\[(?:{_NOTE})\]""", re.IGNORECASE)
_LANGUAGES_WITH_RULES = (
    "am ar bg bn ca da de el en es fi fr gu hi hy it ja kk kn ml mr my nl pa pl pt ru sk ta te"  # in sentencex
)
_INNER_STOP = re.compile(r"""\w{3}[.!?]["”]?\s+["“]?[A-Z]""")
_ASIDE = re.compile(r"""\[[^]]*[.!?]\](?=[A-Z"“])""")  # a whole sentence in brackets, after which sentencex goes on
_LEAST_EOS_SHARE = 0.1  # of the texts; the others may have one sentence
_NARROWEST_WRAP = 30  # characters
_FULL_LINE = 0.6  # of the longest
_LEAST_MARKED, _LEAST_MARKED_SHARE, _TELLING = 3, 0.1, 0.9


def language_code(language: str) -> str:
    """sentencex takes any name, and in silence uses English rules for one that it does not know."""
    code = re.split(r"[-_.]", language.strip().lower())[0]
    if not re.fullmatch("[a-z]{2,3}", code):
        raise InputError(
            f"--language takes a code such as de or de-DE, not {language!r}; known are {_LANGUAGES_WITH_RULES}"
        )
    if code not in _LANGUAGES_WITH_RULES.split():
        log.warning(f"'{code}' may have no rules of its own, and is then split as a related language, or as English")
    return code


def parted_by_eos(texts: Sequence[str]) -> bool:
    """Whether <eos> parts their sentences, and is not merely a word in some, as in papers on language models."""
    marked = sum(bool(EOS.search(text)) for text in texts)
    prose = sum(bool(_INNER_STOP.search(text) and not EOS.search(text)) for text in texts)
    return marked >= max(1, prose, _LEAST_EOS_SHARE * len(texts))


def without_citations(text: str) -> str:
    return _CITATION.sub("", text)


def split_sentences(prose: str, language: str) -> list[str]:
    return list(sentencex.segment(language, tidy(without_citations(prose))))


def sentence_starts(prose: str, language: str) -> list[int]:
    """Where in the prose itself, whatever its spacing. A citation goes with the sentence before it."""
    hidden = _CITATION.sub(lambda citation: " " * len(citation[0]), prose)
    places = [at for at, character in enumerate(hidden) if not character.isspace()]
    squeezed, starts, reached = "".join(hidden.split()), [len(prose) - len(prose.lstrip())] * bool(prose.strip()), 0
    for sentence in sentencex.segment(language, " ".join(hidden.split())):
        if (letters := "".join(sentence.split())) and (at := squeezed.find(letters, reached)) >= 0:
            starts += [places[at]] if reached else []
            starts += [places[at + aside.end()]] if (aside := _ASIDE.match(letters)) else []
            reached = at + len(letters)
    return starts


def is_wrapped(lines: Sequence[str], sentences: Sequence[str]) -> bool:
    """Lines of about one width, most of which break off, round sentences that do end somewhere."""
    widths = [len(line) for line in lines[:-1]]
    broken = sum(not FINISHED.search(line) for line in lines[:-1])
    even = min(widths) >= max(_NARROWEST_WRAP, _FULL_LINE * max(widths))
    runs_on = any(line.lstrip()[0].islower() for line in lines[1:])
    return even and runs_on and 2 * broken >= len(widths) and len(sentences) > 1


def _marks(sentence: str) -> Iterator[str]:
    first, last = sentence[0], sentence[-1]
    letter = "a small letter" if first.islower() else "a capital" if first.isupper() else "a letter"
    yield "start with " + ("a digit" if first.isdigit() else letter if first.isalpha() else repr(first))
    yield "end with " + ("a digit" if last.isdigit() else "a letter" if last.isalpha() else repr(last))


def telling_marks(texts: Sequence[Sequence[str]]) -> Iterator[str]:
    """Descriptions of the leading and trailing marks that give a sentence's place away."""
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for sentences in texts:
        for at, sentence in enumerate(sentences):
            for mark in _marks(sentence):
                places[mark]["first" if at == 0 else "last" if at == len(sentences) - 1 else "inner"] += 1
    for mark, counts in places.items():
        place, count = counts.most_common(1)[0]
        common = count >= max(_LEAST_MARKED, _LEAST_MARKED_SHARE * len(texts))
        if place != "inner" and common and count >= _TELLING * counts.total():
            yield f"of the {counts.total()} sentences that {mark}, {count} are the {place} of their text"
