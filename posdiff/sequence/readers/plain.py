"""Files of texts that have no columns to choose from: a text a line, or a text a paragraph."""

import re
from itertools import pairwise
from pathlib import Path

from posdiff.core.errors import InputError
from posdiff.io.tables import csv_rows
from posdiff.sequence.readers.columns import Cell, Texts
from posdiff.sequence.readers.prose import FINISHED, is_wrapped, parted_by_eos, split_sentences

Lines = list[tuple[int, str]]  # each with its number

# A whole cell that a spreadsheet had reason to quote. Other quotation marks belong to their sentence.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"[^"\t\n]*(?:""|[\t\n])(?:[^"]|"")*+"(?![^\t\n])')
_NUMBER = re.compile(r"\s*[(\[#]?(\d{1,7})(?:[.:)\]]\s+|\t)")
_BULLET = re.compile(r"\s*[-*•]\s+")
_ID = re.compile(r"[\w-]*\d[\w-]*[.:)]?")
_EITHER = "give --layout lines for a text a line, or --layout paragraphs for texts parted by blank lines"


def from_plain(text: str, path: Path, table: str | None) -> Texts:
    """`table` is the layout that was expected, if any was."""
    lines = _numbered(text)
    if parted_by_eos([line for _, line in lines]):
        return from_lines(text, path)
    tabbed = sum("\t" in line.strip() for _, line in lines)
    if 2 * tabbed > len(lines) or (tabbed and table == "tsv"):
        return from_tabs(text, path)
    if table and lines:
        raise InputError(
            f"{path} has no header with the columns sentence1, sentence2, ... or text; give --column, or --layout lines"
        )
    blocks = [[line for _, line in block] for block in _blocks(lines)]
    if len(blocks) == 1:
        if len(lines) > 1 and is_wrapped(blocks[0], split_sentences(text, "en")):
            raise InputError(f"{path} looks like one wrapped paragraph; {_EITHER}")
        return from_lines(text, path)
    crowded = [line for block in blocks if len(block) > 1 for line in block]
    whole_texts = sum(len(split_sentences(line, "en")) > 1 for line in crowded)
    if all(map(FINISHED.search, crowded)) and 2 * whole_texts > len(crowded):
        raise InputError(f"{path} is ambiguous, as it has both whole texts on lines and blank lines; {_EITHER}")
    return from_paragraphs(text, path)


def from_lines(text: str, _path: Path) -> Texts:
    lines = _numbered(text)
    if parted_by_eos([line for _, line in lines]):
        return "<eos> between sentences", _cells([(number, _unquoted(line)) for number, line in lines])
    return "a text a line", _cells(lines)


def from_paragraphs(text: str, _path: Path) -> Texts:
    blocks = _blocks(_numbered(text))
    return "paragraphs", _cells([(block[0][0], " ".join(line for _, line in block)) for block in blocks])


def from_tabs(text: str, path: Path) -> Texts:
    joined = _QUOTED_CELL.sub(lambda cell: " ".join(cell[0][1:-1].split()).replace('""', '"'), text)
    rows = [(number, line.split("\t")) for number, line in _numbered(joined)]
    leading = [cells[0].strip() for _, cells in rows if len(cells) > 1]
    if len(leading) < 2 or not all(map(_ID.fullmatch, leading)):
        return "tabs between sentences", [Cell(number, "", cells) for number, cells in rows]
    if any("".join(cells[2:]).strip() for _, cells in rows):
        raise InputError(f"{path}: the first column holds ids, not sentences; give the others, as in --column 2,3,4")
    return "a text a line, after its id", [Cell(number, "", "".join(cells[1:]) or cells[0]) for number, cells in rows]


def _numbered(text: str) -> Lines:
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _blocks(lines: Lines) -> list[Lines]:
    blocks: list[Lines] = []
    for number, line in lines:
        if not blocks or blocks[-1][-1][0] != number - 1:
            blocks.append([])
        blocks[-1].append((number, line))
    return blocks


def _cells(texts: Lines) -> list[Cell]:
    """Without the numbers or bullets of a list, which would mark each first sentence. One text may be its title."""
    numbers = [int(match[1]) for _, text in texts if (match := _NUMBER.match(text))]
    counts_up = all(first < second for first, second in pairwise(numbers))
    for marker in (_BULLET, *([_NUMBER] if counts_up else [])):
        if sum(bool(marker.match(text)) for _, text in texts) >= max(2, len(texts) - 1):
            texts = [(line, text[match.end() :] if (match := marker.match(text)) else text) for line, text in texts]
    return [Cell(line, "", text) for line, text in texts]


def _unquoted(line: str) -> str:
    # Quoting opens before the first sentence and may close at the last, which would give both away.
    if line.startswith('"') and (re.match(r'"(?:[^"]|"")*<eos>', line) or '""' in line):
        parsed = csv_rows(line, delimiter="\t")[0][0]
        if re.match(r'"(?:[^"]|"")*+"(?:\s*$|(?<=<eos> "))', line):
            return " ".join(parsed)
    return line
