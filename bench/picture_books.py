"""The tables that `story` and `text` train on: python -m bench.picture_books REPOSITORIES OUT HELD_OUT_SHARDS...

REPOSITORIES holds a checkout of each one that the model card names, in a folder of its name. Publishers adapt one
another's books, so any that shares text with the held-out shards is left out.
"""

import html
import json
import random
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import sentencex

from posdiff.io.sources import open_source
from posdiff.io.text import tidy
from posdiff.sequence.sentences import stored_sentences

Page = tuple[Path | None, str]
Books = Iterator[tuple[str, list[Page]]]

_FREE_LICENCE = re.compile(r"License: \[(CC-BY|Public Domain)\]")
_MARKDOWN_PICTURE = re.compile(r"!\[[^\]]*\]\([^)]*?([\w.-]+\.(?:jpg|png))\)")
_COMIC = "peppercarrot"
_NOT_SPEECH = re.compile(r"Episode \d|FIN|To be continued|Revoy|License|www\.|[Tt]ranslat|Edit this one")
_RUN_WORDS, _MOST_SHARED_RUNS = 6, 4
_VALIDATION_EVERY = 8
_PAGES = 4, 7  # of a story
_OUTLINES, _OUTLINE_SENTENCES = 4, 5
_WITHOUT_PICTURES, _WITH_GAPS, _GAP = 0.1, 0.2, 0.25  # shares of stories, of stories, and of their pages


def global_asp(texts: Path, pictures: Path | None) -> Books:
    """A book's first picture is its cover, and one may follow its last page."""
    for file in sorted(texts.glob("en/[0-9]*.md")):
        _, *pages, credits = file.read_text(encoding="utf-8").split("\n##")
        found = sorted((pictures / "medium" / file.name[:4]).glob("*.jpg"))[1:] if pictures else []
        if _FREE_LICENCE.search(credits):
            paired = found[: len(pages)] if len(found) - len(pages) in (0, 1) else [None] * len(pages)
            yield f"{texts.name}/{file.stem}", list(zip(paired, pages, strict=True))


def _after_pictures(text: str, picture: re.Pattern[str], folder: Path) -> list[Page]:
    _, *parts = picture.split(text)
    return [(folder / name, words) for name, words in zip(parts[::2], parts[1::2], strict=True)]


def book_dash(root: Path) -> Books:
    for file in sorted(root.glob("*/en/index.md")):
        pages = _after_pictures(file.read_text(encoding="utf-8"), _MARKDOWN_PICTURE, file.with_name("images"))
        yield file.parents[1].name, [(picture, re.sub(r"[*_]|\{:.*?\}|<.*?>", "", words)) for picture, words in pages]


def potter(root: Path) -> Books:
    for file in sorted(root.glob("src/epub/text/the-*.xhtml")):
        picture = re.compile(r'<img [^>]*src="\.\./images/([^"]+)"[^>]*>')
        pages = _after_pictures(file.read_text(encoding="utf-8"), picture, root / "src/epub/images")
        plain = [(picture, html.unescape(re.sub(r"<[^>]+>", "", words))) for picture, words in pages]
        yield file.stem, [page for page in plain if tidy(page[1])]


def assembly_steps(root: Path) -> Books:
    """Without the steps' numbers."""
    for file in sorted(root.glob("docs/*/*.md")):
        pages: list[Page] = []
        for step in re.findall(r"^### Step \d+\W*(.*?)(?=^#|\Z)", file.read_text(encoding="utf-8"), re.M | re.S):
            picture = _MARKDOWN_PICTURE.search(step)
            words = re.sub(r"\]\([^)]*\)|[\[*]", "", _MARKDOWN_PICTURE.sub("", step))
            pages.append((root / "docs/static/images" / picture[1] if picture else None, words))
        yield f"{file.parent.name}/{file.stem}", pages


def pepper_and_carrot(root: Path) -> Books:
    """An episode's first page is its title, and its last the credits. Balloons of a word or two are sound effects."""
    for folder in sorted(root.glob(f"{_COMIC}_ep*_translation")):
        pages: list[Page] = []
        for file in sorted(folder.glob("en/*P[0-9][0-9].svg"))[1:-1]:
            balloons = (one for one in ElementTree.parse(file).iter() if one.tag.endswith(("}flowRoot", "}text")))
            texts = (" ".join(balloon.itertext()) for balloon in balloons)
            speech = " ".join(text for text in texts if len(text.split()) > 2 and not _NOT_SPEECH.search(text))
            pages.append((folder / f"gfx_{file.stem}.png", speech))
        yield folder.name, pages


def runs(texts: Iterable[str]) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", " ".join(texts).casefold())
    return {tuple(words[at : at + _RUN_WORDS]) for at in range(len(words) - _RUN_WORDS + 1)}


def stretches(pages: list[Page], rng: random.Random) -> Iterator[list[Page]]:
    while len(pages) >= _PAGES[0]:
        count = rng.randint(*_PAGES)
        count = len(pages) if len(pages) - count < _PAGES[0] else count
        yield pages[:count]
        pages = pages[count:]


def with_parts_missing(pages: list[Page], rng: random.Random) -> list[Page]:
    if (draw := rng.random()) < _WITHOUT_PICTURES:
        return [(None, words) if words else (picture, words) for picture, words in pages]
    share = _GAP * (draw < _WITHOUT_PICTURES + _WITH_GAPS)
    return [rng.choice([(None, one[1]), (one[0], "")]) if all(one) and rng.random() < share else one for one in pages]


def outlines(pages: list[Page], rng: random.Random) -> Iterator[list[Page]]:
    """A sentence from each fifth of a book: a story as brief as the captions of an album."""
    sentences = [tidy(one) for _, words in pages for one in sentencex.segment("en", words) if len(one.split()) > 3]
    part = len(sentences) / _OUTLINE_SENTENCES
    for _ in range(min(_OUTLINES, int(part))):
        middle = [int(part * (number + rng.random())) for number in range(1, _OUTLINE_SENTENCES - 1)]
        yield [(None, sentences[at]) for at in (rng.randrange(int(part + 3) // 4), *middle, -rng.randint(1, 2))]


def main(repositories: str, out: str, *held_out: str) -> None:
    root, rng, tables = Path(repositories).absolute(), random.Random(0), defaultdict[str, list[object]](list)
    records = (record for shards in held_out for record in open_source(shards, "story"))
    seen = set[tuple[str, ...]]().union(*(runs(stored_sentences(record)) for record in records))
    for name, pages in chain(
        global_asp(root / "asp-source", root / "asp-imagebank"),
        global_asp(root / "pb-source", None),
        book_dash(root / "bookdash-books"),
        potter(root / "beatrix-potter_short-fiction"),
        assembly_steps(root / "mutable-instruments-diy-archive"),
        pepper_and_carrot(root),
    ):
        pages = [
            (file if file and file.suffix != ".svg" and file.is_file() else None, tidy(words)) for file, words in pages
        ]
        pages = [page for page in pages if any(page)]
        if len(runs(words for _, words in pages) & seen) > _MOST_SHARED_RUNS:
            print(f"left out: {name}")
            continue
        is_illustrated, is_prose = any(picture for picture, _ in pages), not name.startswith(_COMIC)
        if is_illustrated and zlib.crc32(name.encode()) % _VALIDATION_EVERY == 0:
            split, stories = "val", list(stretches(pages, rng))
        else:
            split, stories = "train", [with_parts_missing(one, rng) for one in stretches(pages, rng)]
            stories += outlines(pages, rng) if is_prose else []
        tables[split] += [
            {"story": f"{name}/{number}", "picture": picture and str(picture), "caption": words}
            for number, story in enumerate(stories)
            for picture, words in story
        ]
        if is_prose:
            tables[f"captions-{split}"] += [{"sentences": [words for _, words in story if words]} for story in stories]
    Path(out).mkdir(parents=True, exist_ok=True)
    for table, rows in tables.items():
        Path(out, f"{table}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
