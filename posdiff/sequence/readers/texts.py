"""Files of texts as items. The layout is told from the content; docs/data.md lists them."""

import csv
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import sentencex

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, MAX_SENTENCES
from posdiff.io.console import log
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.tables import Header, find_header, table_rows
from posdiff.io.text import json_lines, parse_json, read_text, tidy

Texts = Iterator[tuple[int, str, list[str]]]  # line, name if it has one, sentences

_EOS = re.compile("<eos>", re.IGNORECASE)
# A whole cell that a spreadsheet had reason to quote. Other quotation marks belong to their sentence.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"[^"\t\n]*(?:""|[\t\n])(?:[^"]|"")*+"(?![^\t\n])')
_CITATION = re.compile(r"\[(?:\d+|citation needed)\]")  # nearly always after the last sentence, so a leak


def text_items(paths: Sequence[Path], first: int | None, language: str, encoding: str | None = None) -> list[Item]:
    items, uses = [], Counter[str]()
    for path in paths:
        layout, texts = read_texts(path, language, encoding)
        log.info(f"{path}: {layout}")
        for line, name, sentences in texts:
            name = tidy(name) or f"{path.name}:{line}"
            uses[name] += 1
            name += f" ({uses[name]})" if uses[name] > 1 else ""
            kept = [sentence for sentence in map(tidy, sentences) if sentence][:first]
            items.append(Item(name, name, partial(_content, kept)))
    return items


def fingerprint(sentences: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(sentences).casefold().replace(" ", "").encode()).hexdigest()


def check_sentences(sentences: Sequence[str]) -> None:
    if not sentences:
        raise Dropped("empty row")
    if len(sentences) < 2:
        raise Dropped("only one sentence")
    if len(sentences) > MAX_SENTENCES:
        raise Dropped(f"more than {MAX_SENTENCES} sentences (--first N cuts long texts)")
    if max(map(len, sentences)) > MAX_SENTENCE_CHARACTERS:
        raise Dropped(f"a sentence of more than {MAX_SENTENCE_CHARACTERS:,} characters")


def _content(sentences: list[str]) -> Content:
    check_sentences(sentences)
    return Content({}, {"sentences": sentences}, fingerprint(sentences))


def read_texts(path: Path, language: str, encoding: str | None) -> tuple[str, Texts]:
    """The name of the file's layout, and its texts."""
    text = read_text(path, encoding)
    lines = _numbered_lines(text)
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or path.suffix.lower() in (".json", ".jsonl"):
        return "JSON", _json_texts(text, path)
    if header := find_header(text):
        columns = ", ".join(header.columns[at] for at in header.content)
        return f"a table, columns {columns}", _table_texts(text, header, path, language)
    if any(_EOS.search(line) for _, line in lines):
        return "<eos> between sentences", ((number, "", _eos_cells(line)) for number, line in lines)
    joined = _QUOTED_CELL.sub(lambda cell: " ".join(cell[0][1:-1].split()).replace('""', '"'), text)
    tabbed = sum("\t" in line.strip() for _, line in lines)
    if 2 * tabbed > len(lines) or (tabbed and path.suffix.lower() == ".tsv"):
        return "tabs between sentences", _tabbed_texts(_numbered_lines(joined), path)
    if path.suffix.lower() in (".csv", ".tsv") and lines:
        raise InputError(f"{path} has no header with the columns sentence1, sentence2, ... or plot, text or abstract")
    return "paragraphs", _paragraph_texts(text, lines, language)


def _numbered_lines(text: str) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def split_sentences(prose: str, language: str) -> list[str]:
    return list(sentencex.segment(language, tidy(_CITATION.sub("", prose))))


def _table_texts(text: str, header: Header, path: Path, language: str) -> Texts:
    for line, name, cells in table_rows(text, header, path):
        yield line, name, split_sentences(cells[0], language) if header.prose else cells


def _eos_cells(line: str) -> list[str]:
    # Quoting opens before the first sentence and may close at the last, which would give both away.
    if line.startswith('"') and (re.match(r'"(?:[^"]|"")*<eos>', line) or '""' in line):
        parsed = next(csv.reader([line], delimiter="\t"))
        if re.match(r'"(?:[^"]|"")*+"(?:\s*$|(?<=<eos> "))', line):
            line = " ".join(parsed)
    return _EOS.split(line)


def _tabbed_texts(lines: list[tuple[int, str]], path: Path) -> Texts:
    rows = [(number, line.split("\t")) for number, line in lines]
    leading = [cells[0].strip() for _, cells in rows if len(cells) > 1]
    if len(leading) > 1 and all(re.fullmatch(r"[\w-]*\d[\w-]*", cell) for cell in leading):
        raise InputError(f"{path}: the first column holds ids, not sentences; remove it or add a header")
    for number, cells in rows:
        yield number, "", cells


def _paragraph_texts(text: str, lines: list[tuple[int, str]], language: str) -> Texts:
    """Blank lines part the paragraphs, if there are any between text; otherwise each line is one."""
    if not re.search(r"\S\s*\n\s*\n\s*\S", text):
        yield from ((number, "", split_sentences(line, language)) for number, line in lines)
        return
    blocks: list[list[tuple[int, str]]] = []
    for number, line in lines:
        if not blocks or blocks[-1][-1][0] != number - 1:
            blocks.append([])
        blocks[-1].append((number, line))
    for block in blocks:
        yield block[0][0], "", split_sentences(" ".join(line for _, line in block), language)


def _json_texts(text: str, path: Path) -> Texts:
    whole = text.lstrip().startswith("[")
    for number, row in enumerate(parse_json(text, str(path)), 1) if whole else json_lines(text, path):
        yield number, "", _json_sentences(row, f"{path}, {'entry' if whole else 'line'} {number}")


def _json_sentences(row: Any, place: str) -> list[str]:
    sentences = row.get("shuf_sents", row.get("sentences")) if isinstance(row, dict) else None
    if not isinstance(sentences, list) or not all(isinstance(sentence, str) for sentence in sentences):
        raise InputError(f"{place}: expected shuf_sents and orig_sents, or sentences, as lists")
    if "shuf_sents" not in row:
        return sentences
    try:
        order = [int(str(index)) for index in row["orig_sents"]]
    except (KeyError, TypeError, ValueError):
        order = [-1]
    if sorted(order) != list(range(len(sentences))):
        raise InputError(f"{place}: orig_sents must hold each index from 0 to {len(sentences) - 1} once")
    return [sentences[index] for index in order]
