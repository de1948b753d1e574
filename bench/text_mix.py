"""The texts that `sentences/general` reads, as JSON Lines: python -m bench.text_mix SHARDS SPLIT COUNT

SHARDS holds a packed folder for each source, with the split inside it.
"""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from posdiff.io.sources import open_source
from posdiff.sequence.readers.prose import split_sentences
from posdiff.sequence.sentences import stored_sentences

SOURCES = ("wikipedia", "fiction", "arxiv", "recipes")
SHARES = {"wikipedia": 0.41, "fiction": 0.25, "plain fiction": 0.12, "arxiv": 0.19, "recipes": 0.03}
_PLAIN_WORDS = 14  # a sentence, on average
_MOST_SENTENCES = 12
_UNQUOTED_SHARE = 0.7  # a speech's quotation marks give its first and last sentence away
_TOKENISED_SHARE = 0.25
_QUOTES = re.compile(r'[“”"‘]|(?<!\w)’')
_MARKS = re.compile(r"([;!?()]|[,:](?!\d)|\.(?=\W*$))")

Sentences = Sequence[str]


def tokenised(sentence: str) -> str:
    """As many corpora store text: in small letters, with spaces round its marks."""
    return " ".join(_MARKS.sub(r" \1 ", sentence.lower()).split())


def _unquoted(sentence: str) -> Sentences:
    """A quotation was packed as one sentence, however many it holds."""
    return split_sentences(_QUOTES.sub("", sentence), "en") if _QUOTES.search(sentence) else [sentence]


def is_plain(text: Sentences) -> bool:
    """Mostly children's stories, which are few, cheap to read, and the nearest to how people tell of their day."""
    return len(text) > 3 and sum(len(sentence.split()) for sentence in text) <= _PLAIN_WORDS * len(text)


def varied(text: Sentences, rng: np.random.Generator) -> Sentences:
    if rng.random() < _UNQUOTED_SHARE:
        text = [one.replace("’", "'") for sentence in text for one in _unquoted(sentence)]
    start = int(rng.integers(max(len(text) - _MOST_SENTENCES, 0) + 1))
    text = text[start : start + _MOST_SENTENCES]
    if rng.random() < _TOKENISED_SHARE:
        text = list(map(tokenised, text))
    return [sentence.strip() for sentence in text if re.search(r"\w", sentence)]


def mixed(sources: Mapping[str, Sequence[Sentences]], count: int, rng: np.random.Generator) -> Iterator[Sentences]:
    """A source repeats only when it has been used up."""
    chosen = [
        texts[index]
        for name, texts in sources.items()
        for index in np.resize(rng.permutation(len(texts)), round(SHARES[name] * count)).tolist()
    ]
    return (varied(chosen[index], rng) for index in rng.permutation(len(chosen)))


def main(shards: str, split: str, count: str) -> None:
    sources = {name: [*map(stored_sentences, open_source(f"{shards}/{name}/{split}", "sentences"))] for name in SOURCES}
    sources["plain fiction"] = [*filter(is_plain, sources["fiction"])]
    for text in mixed(sources, int(count), np.random.default_rng(0)):
        print(json.dumps({"sentences": text}))


if __name__ == "__main__":
    main(*sys.argv[1:])
