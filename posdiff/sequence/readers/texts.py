"""Files of texts as items: first the container, then the column, then the sentences. docs/data.md has the rules."""

import ast
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_SENTENCE_CHARACTERS, MAX_SENTENCES
from posdiff.io.console import log
from posdiff.io.datasets import JSON_ENDINGS, PARQUET_ENDINGS, Rows, json_rows, parquet_rows
from posdiff.io.pack.item import Content, Dropped, Item
from posdiff.io.text import text_chunks, tidy
from posdiff.sequence.readers.columns import Cell, Texts, find_header, from_records, from_table
from posdiff.sequence.readers.plain import from_lines, from_paragraphs, from_plain, from_tabs
from posdiff.sequence.readers.prose import EOS, language_code, parted_by_eos, split_sentences, telling_marks
from posdiff.sequence.readers.sections import read_in_sections

FileLayout = Literal["lines", "paragraphs", "tabs", "csv", "tsv", "json", "jsonl", "parquet"]

_BY_ENDING: dict[str, str] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_BY_ENDING |= dict.fromkeys(JSON_ENDINGS, "json") | dict.fromkeys(PARQUET_ENDINGS, "parquet")
_DOCUMENTS = (".rtf", ".doc", ".docx", ".odt", ".pdf", ".pages", ".xls", ".xlsx", ".ods", ".html", ".htm")
_PLAIN = {"lines": from_lines, "paragraphs": from_paragraphs, "tabs": from_tabs}
_RECORDS_AT_ONCE = 1000
_SHOWN = 400  # characters of the first text


def text_items(
    files: Annotated[list[Path], typer.Argument(help="Plain text, CSV, TSV, JSON Lines or Parquet.")],
    first: Annotated[int | None, typer.Option(min=2, help="Keep only the first so many sentences of a text.")] = None,
    language: Annotated[str, typer.Option(help="Of prose that has to be split into sentences.")] = "en",
    layout: Annotated[FileLayout | None, typer.Option(help="Of the files, in place of what their endings say.")] = None,
    column: Annotated[str | None, typer.Option(help="Of the text: a name, a number from 1, or several.")] = None,
    encoding: str | None = None,
) -> Iterator[Item]:
    """Texts, in whichever layout they come."""
    code = language_code(language)
    for path in files:
        began_as = None
        for description, cells in _read(path, layout, column, encoding):
            has_marks = parted_by_eos([cell.text for cell in cells if isinstance(cell.text, str) and cell.text.strip()])
            split = partial(_sentences, has_marks=has_marks, language=code, first=first)
            if began_as is None:
                began_as = description
                _describe(path, description, [text for text in map(split, cells) if len(text) > 1])
            elif description != began_as:
                raise InputError(
                    f"{path} begins as {began_as}, but from line {cells[0].line} it reads as {description}; "
                    "give --layout"
                )
            for cell in cells:
                yield Item(tidy(cell.name) or f"{path.name}:{cell.line}", partial(_content, split, cell))


def _read(path: Path, layout: FileLayout | None, column: str | None, encoding: str | None) -> Iterator[Texts]:
    """A part of the file at a time."""
    chosen = layout or _BY_ENDING.get(path.suffix.lower())
    if chosen == "parquet":
        return _in_groups("Parquet", parquet_rows(path), column)
    chunks, is_document = text_chunks(path, encoding), not layout and path.suffix.lower() in _DOCUMENTS
    if is_document or (start := next(chunks, "")).lstrip().startswith("{\\rtf"):
        raise InputError(f"{path} is a formatted document; save it as plain text or CSV")
    chunks = chain([start], chunks)
    if chosen in ("json", "jsonl") or (not layout and re.match(r'\s*(\[\s*)?\{\s*"', start)):
        return _in_groups("JSON", json_rows(chunks, path), column)
    if chosen in _PLAIN and column:
        raise InputError(f"--layout {chosen} has no columns for --column to choose from")

    def read(text: str) -> Texts:
        if chosen in _PLAIN:
            return _PLAIN[chosen](text, path)
        return from_table(text, path, chosen, column) or from_plain(text, path, chosen)

    def has_quotes(text: str) -> bool:
        return chosen not in ("lines", "paragraphs") and bool(chosen or "\t" in text or find_header(text, None, column))

    return read_in_sections(chunks, read, has_quotes)


def _in_groups(container: str, rows: Rows, column: str | None) -> Iterator[Texts]:
    cells = from_records(rows, column, keys := list[str]())
    while group := list(islice(cells, _RECORDS_AT_ONCE)):
        yield container + (f", columns {', '.join(keys)}" if keys else ""), group


def _sentences(cell: Cell, has_marks: bool, language: str, first: int | None) -> list[str]:
    return [*filter(None, map(tidy, _split(cell, has_marks, language)))][:first]


def _split(cell: Cell, has_marks: bool, language: str) -> Sequence[str]:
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


def _content(split: Callable[[Cell], list[str]], cell: Cell) -> Content:
    if (sentences := split(cell)) and cell.incomplete:
        raise Dropped("a sentence is missing")
    check_sentences(sentences)
    return Content({}, {"sentences": sentences}, fingerprint(sentences))
