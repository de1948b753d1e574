"""What people type or paste for `posdiff order`: lines, prose, lists and exam questions, or several of those."""

import re
from collections.abc import Iterator, Sequence

from posdiff.core.errors import InputError
from posdiff.io.text import tidy
from posdiff.sequence.readers import exams
from posdiff.sequence.readers.lists import Item, lists_among, read_items, run_in_items
from posdiff.sequence.readers.markup import Line, cuts_markup, read_lines
from posdiff.sequence.readers.prose import is_wrapped, sentence_starts, without_citations
from posdiff.sequence.readers.spans import Element, Passage, Span, Unit

_ENGLISH = re.compile(
    "the|and|of|to|is|was|were|are|be|been|it|its|that|this|these|with|for|from|you|your|he|his|she|her|they|their|"
    "we|our|my|have|has|had|not|but|or|at|by|as|which|what|when|then|than|there|into|until|out|up|can|will|would"
)
_LEAST_ENGLISH, _LEAST_WORDS_TO_JUDGE = 0.08, 12


def read_passages(source: str, unit: Unit = "auto") -> list[Passage]:
    items = read_items(source, read_lines(source))
    passages, used = _lists(source, items)
    blocks = list(_blocks([line for at, item in enumerate(items) if at not in used for line in item.lines]))
    if unit == "paragraph":
        paragraphs = [[line] for line in blocks[0]] if len(blocks) == 1 and not passages else blocks
        passages += [_passage(source, [_span(one)]) for one in paragraphs]
    else:
        passages += [one for block in blocks for one in _from_block(source, block, unit)]
    passages = sorted((one for one in passages if one.elements), key=lambda one: one.span)
    if unit == "paragraph" or all(len(one.elements) == 1 for one in passages):
        return _joined(source, passages)
    return passages


def prose_passage(source: str, paragraph: Span) -> Passage:
    text = paragraph.of(source)
    starts = [start for start in sentence_starts(text, "en") if not cuts_markup(text, start)]
    sentences = [
        (start, text[start:end].rstrip()) for start, end in zip(starts, [*starts[1:], len(text)], strict=False)
    ]
    return _passage(source, [Span(paragraph.start + at, paragraph.start + at + len(one)) for at, one in sentences])


def _passage(source: str, spans: Sequence[Span]) -> Passage:
    texts = ((span, span.of(source)) for span in spans)
    return Passage([Element(span, tidy(without_citations(text)) or tidy(text)) for span, text in texts if tidy(text)])


def _span(lines: Sequence[Line]) -> Span:
    return Span(lines[0].span.start, lines[-1].span.end)


def _blocks(lines: Sequence[Line]) -> Iterator[list[Line]]:
    starts = [at for at, line in enumerate(lines) if line.starts_block or at == 0]
    return (list(lines[start:end]) for start, end in zip(starts, [*starts[1:], len(lines)], strict=False))


def _from_block(source: str, lines: list[Line], unit: Unit) -> list[Passage]:
    span, rows = _span(lines), [line.span.of(source) for line in lines]
    if unit != "line" and not any(line.is_whole for line in lines):
        items = run_in_items(source, span)
        if listed := _lists(source, items)[0]:
            return listed
        prose = prose_passage(source, span)
        if unit == "sentence" or len(lines) == 1 or is_wrapped(rows, [one.reading for one in prose.elements]):
            return [prose]
    return [_passage(source, [line.span for line in lines])]


def _lists(source: str, items: Sequence[Item]) -> tuple[list[Passage], set[int]]:
    """Each list as a passage; and the items that are in one, or are its heading, its footer or its answers."""
    passages, used, labels = list[Passage](), set[int](), list[str]()
    for listed, new_labels in lists_among(items):
        if exams.offers_answers(source[items[listed[0]].span.start : items[listed[-1]].span.end], labels):
            used.update(_surroundings(source, items, listed))
            continue
        ends, labels = exams.given_ends(items, listed), [items[at].label for at in listed]
        members = sorted([*listed, *ends])
        around = _surroundings(source, items, range(members[0], members[-1] + 1))
        elements = {at: one for at in members if (one := items[at].element(source, at not in ends)).reading}
        heading = source[items[around.start].span.start : items[members[0]].span.start]
        pins = {index: ends[at] for index, at in enumerate(elements) if at in ends}
        if not pins and new_labels and len(elements) > 2 and exams.is_instruction(heading):
            pins = exams.ends_said_to_be_fixed(heading, len(elements))
        passages.append(Passage(list(elements.values()), pins, new_labels))
        used.update(around)
        if around.stop < len(items):
            below = _block_of(items, around.stop)
            used.update(below if exams.offers_answers(_text(source, items, below), labels) else ())
    return passages, used


def _surroundings(source: str, items: Sequence[Item], listed: range) -> range:
    """A list, the rest of its blocks, and a heading above: one sentence or an instruction. More is another text."""
    start, stop = _block_of(items, listed[0]).start, _block_of(items, listed[-1]).stop
    while start > 0:
        above = _block_of(items, start - 1)
        text = _text(source, items, above)
        is_title = start == listed.start and len(above) == len(sentence_starts(text, "en")) == 1
        if not (is_title or (items[listed[0]].label and exams.is_instruction(text))):
            break
        start = above.start
    return range(start, stop)


def _block_of(items: Sequence[Item], at: int) -> range:
    start = next(index for index in range(at, -1, -1) if items[index].lines[0].starts_block)
    return range(start, next((i for i in range(at + 1, len(items)) if items[i].lines[0].starts_block), len(items)))


def _text(source: str, items: Sequence[Item], block: range) -> str:
    return source[items[block[0]].span.start : items[block[-1]].span.end]


def _joined(source: str, passages: Sequence[Passage]) -> list[Passage]:
    """Lone elements that only blank lines part are one text."""
    joined, was_lone = list[Passage](), False
    for passage in passages:
        is_lone = len(passage.elements) == 1
        if is_lone and was_lone and not tidy(source[joined[-1].span.end : passage.span.start]):
            joined[-1] = Passage([*joined[-1].elements, *passage.elements])
        else:
            joined.append(passage)
        was_lone = is_lone
    return joined


def find_element(elements: Sequence[str], wanted: str, option: str) -> int:
    """By its number in the input, from 1, or by some of its words."""
    if wanted.isdecimal() and 1 <= int(wanted) <= len(elements):
        return int(wanted) - 1
    words, folded = tidy(wanted).casefold(), [tidy(element).casefold() for element in elements]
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
