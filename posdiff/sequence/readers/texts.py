"""Files of texts as items: first the container, then the column, then the sentences. docs/data.md has the rules."""

import ast
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, MAX_SENTENCES
from posdiff.io.console import log
from posdiff.io.datasets import JSON_ENDINGS, PARQUET_ENDINGS, json_rows, parquet_rows
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.text import read_text, tidy
from posdiff.sequence.readers import Layout
from posdiff.sequence.readers.columns import Cell, Reading, from_records, from_table
from posdiff.sequence.readers.plain import from_lines, from_paragraphs, from_plain, from_tabs
from posdiff.sequence.readers.prose import EOS, language_code, parted_by_eos, split_sentences, telling_marks

_BY_ENDING: dict[str, str] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_BY_ENDING |= dict.fromkeys(JSON_ENDINGS, "json") | dict.fromkeys(PARQUET_ENDINGS, "parquet")
_DOCUMENTS = (".rtf", ".doc", ".docx", ".odt", ".pdf", ".pages", ".xls", ".xlsx", ".ods", ".html", ".htm")
_SHOWN = 400  # characters of the first text


def text_items(
    paths: Sequence[Path],
    first: int | None,
    language: str,
    encoding: str | None = None,
    layout: Layout | None = None,
    column: str | None = None,
) -> list[Item]:
    items, uses, code = [], Counter[str](), language_code(language)
    for path in paths:
        description, cells = _read(path, layout, column, encoding)
        has_marks = parted_by_eos([cell.text for cell in cells if isinstance(cell.text, str) and cell.text.strip()])
        texts = [[*filter(None, map(tidy, _sentences(cell, has_marks, code)))][:first] for cell in cells]
        _describe(path, description, [text for text in texts if len(text) > 1])
        for cell, text in zip(cells, texts, strict=True):
            name = tidy(cell.name) or f"{path.name}:{cell.line}"
            uses[name] += 1
            name += f" ({uses[name]})" if uses[name] > 1 else ""
            items.append(Item(name, name, partial(_content, text, cell.incomplete)))
    return items


def _read(path: Path, layout: Layout | None, column: str | None, encoding: str | None) -> Reading:
    chosen = layout or _BY_ENDING.get(path.suffix.lower())
    if chosen == "parquet":
        return from_records("Parquet", parquet_rows(path), column)
    is_document = not layout and path.suffix.lower() in _DOCUMENTS
    if is_document or (text := read_text(path, encoding)).lstrip().startswith("{\\rtf"):
        raise InputError(f"{path} is a formatted document; save it as plain text or CSV")
    if chosen in ("json", "jsonl") or (not layout and re.match(r'\s*(\[\s*)?\{\s*"', text)):
        return from_records("JSON", json_rows(text, path), column)
    if chosen in ("lines", "paragraphs", "tabs"):
        if column:
            raise InputError(f"--layout {chosen} has no columns for --column to choose from")
        return {"lines": from_lines, "paragraphs": from_paragraphs, "tabs": from_tabs}[chosen](text, path)
    return from_table(text, path, chosen, column) or from_plain(text, path, chosen)


def _sentences(cell: Cell, has_marks: bool, language: str) -> Sequence[str]:
    if not isinstance(cell.text, str):
        return cell.text
    if re.fullmatch(r"""\s*\[\s*['"].*['"]\s*\]\s*""", cell.text, re.DOTALL):  # a list, as pandas writes it
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return [str(sentence) for sentence in ast.literal_eval(cell.text.strip())]
    return EOS.split(cell.text) if has_marks else split_sentences(cell.text, language)


def _describe(path: Path, description: str, texts: list[list[str]]) -> None:
    log.info(f"{path}: {description}")
    if texts:
        shown = " | ".join(texts[0])
        log.info(f"  its first text, of {len(texts[0])} sentences: {shown[:_SHOWN]}{'...' * (len(shown) > _SHOWN)}")
    for mark in telling_marks(texts):
        log.warning(f"{path}: {mark}, which gives the order away; check --layout and --column")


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


def _content(sentences: list[str], incomplete: bool) -> Content:
    if sentences and incomplete:
        raise Dropped("a sentence is missing")
    check_sentences(sentences)
    return Content({}, {"sentences": sentences}, fingerprint(sentences))
