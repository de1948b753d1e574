"""All the items, in a temporary database: splits ask for them in any order, and memory would not hold them."""

import pickle
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from posdiff.io.console import tracked
from posdiff.io.pack.item import Item

_SCHEMA = """
CREATE TABLE items (id INTEGER PRIMARY KEY, whole_name BLOB, bare_name BLOB, family BLOB, item BLOB);
CREATE TABLE uses (name BLOB PRIMARY KEY, count INTEGER);
CREATE TABLE members (split TEXT, id INTEGER, UNIQUE (split, id));  -- in the order of its rows
CREATE TABLE fingerprints (source TEXT, fingerprint TEXT, PRIMARY KEY (source, fingerprint));
CREATE INDEX by_family ON items (family);
"""


def _key(name: str) -> bytes:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="surrogatepass")


class Spool:
    def __init__(self, items: Iterable[Item]) -> None:
        self.database = sqlite3.connect("")  # a file under TMPDIR, which goes when it is closed
        self.database.executescript(_SCHEMA)
        self.size = 0
        for item in tracked(items, "reading"):
            self.size = self.add(item)

    def _column(self, query: str, *values: Any) -> Iterator[Any]:
        return (value for (value,) in self.database.execute(query, values))

    def add(self, item: Item) -> int:
        """Returns its id, which counts from 1."""
        (uses,) = self._column(
            "INSERT INTO uses VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count",
            _key(item.name),
        )
        name = item.name + f" ({uses})" * (uses > 1)
        item, whole = item._replace(name=name, group=item.group or name), unicodedata.normalize("NFC", name)
        keys = map(_key, (whole, PurePosixPath(whole).name, item.group or name))
        (number,) = self._column("INSERT INTO items VALUES (NULL, ?, ?, ?, ?) RETURNING id", *keys, pickle.dumps(item))
        return number

    def group_leaders(self) -> Iterator[int]:
        """The first item of each group."""
        return self._column("SELECT MIN(id) FROM items GROUP BY family ORDER BY 1")

    def group_of(self, number: int) -> list[int]:
        query = "SELECT id FROM items WHERE family = (SELECT family FROM items WHERE id = ?) ORDER BY id"
        return list(self._column(query, number))

    def named(self, name: str) -> list[int]:
        """By the whole name, or else by the bare file name."""
        for column in ("whole_name", "bare_name"):
            self.database.execute(f"CREATE INDEX IF NOT EXISTS by_{column} ON items ({column})")
            if found := list(self._column(f"SELECT id FROM items WHERE {column} = ? ORDER BY id", _key(name))):
                return found
        return []

    def assign(self, split: str, numbers: Iterable[int]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO members VALUES (?, ?)", ((split, one) for one in numbers))

    def count(self, split: str) -> int:
        return next(self._column("SELECT COUNT(*) FROM members WHERE split = ?", split))

    def unassigned(self) -> int:
        return next(self._column("SELECT COUNT(*) FROM items WHERE id NOT IN (SELECT id FROM members)"))

    def items_of(self, split: str) -> Iterator[Item]:
        query = (
            "SELECT item FROM members NOT INDEXED CROSS JOIN items USING (id) WHERE split = ? ORDER BY members.rowid"
        )
        return map(pickle.loads, self._column(query, split))  # what `add` wrote

    def note_fingerprints(self, source: str, fingerprints: Iterable[str | None]) -> None:
        rows = ((source, str(one)) for one in fingerprints if one)
        self.database.executemany("INSERT OR IGNORE INTO fingerprints VALUES (?, ?)", rows)

    def overlap(self, first: str, second: str) -> int:
        query = """SELECT COUNT(*) FROM fingerprints a JOIN fingerprints b USING (fingerprint)
                   WHERE a.source = ? AND b.source = ?"""
        return next(self._column(query, first, second))

    def close(self) -> None:
        self.database.close()
