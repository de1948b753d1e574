"""The words most typical of each position: Sort Story's figure 2."""

import re
from collections import Counter
from collections.abc import Sequence

POSITIONS = 5
_WORDS = 12
_LEAST_COUNT = 3
_SMOOTHING = 5
_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_CUT_OFF = re.compile(r" (?=n't\b)| ?' ?(?=(?:t|s|d|m|re|ve|ll)\b)")  # as tokenisers leave "could n't" or "it 's"


def _words(sentence: str) -> set[str]:
    joined = _CUT_OFF.sub(lambda gap: gap[0].strip(), sentence.casefold().replace("’", "'"))
    return {word for word in _WORD.findall(joined) if len(word) > 1}


def typical_words(texts: Sequence[Sequence[str]]) -> list[list[tuple[str, float]]]:
    """For each fifth of a text: words, with how many times likelier they are there than elsewhere."""
    counts = [Counter[str]() for _ in range(POSITIONS)]
    for sentences in texts:
        for rank, sentence in enumerate(sentences):
            position = round(rank / max(len(sentences) - 1, 1) * (POSITIONS - 1))
            counts[position].update(_words(sentence))
    overall = sum(counts, Counter[str]())

    def most_typical(at_place: Counter[str]) -> list[tuple[str, float]]:
        odds = at_place.total() / max(overall.total() - at_place.total(), 1)
        ratios = {
            word: (count + _SMOOTHING * odds) / ((overall[word] - count + _SMOOTHING) * odds)
            for word, count in at_place.items()
            if count >= _LEAST_COUNT
        }
        typical = [(word, ratio) for word, ratio in ratios.items() if ratio > 1]
        return sorted(typical, key=lambda x: (-x[1], x[0]))[:_WORDS]

    return [most_typical(at_place) for at_place in counts]
