import gzip
import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from posdiff import InputError
from posdiff.io import records
from posdiff.io.images import encode_image
from posdiff.io.shards import name_of, write_shard
from posdiff.io.sources import open_source
from support import page, succeed

NAMES = [f"{index}.png" for index in range(11)]


def names(source, **options):
    return [name_of(record) for record in open_source(str(source), "puzzle", **options)]


@pytest.fixture
def shards(corpus, tmp_path):
    return Path(shutil.copytree(corpus.puzzles, tmp_path / "shards"))


@pytest.mark.parametrize("pattern", ["", "/shard-{000000..000002}.tar", "/*.tar", "/*", "/manifest.json"])
def test_folders_braces_and_globs(shards, pattern):
    assert names(f"{shards}{pattern}") == NAMES


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("damage", ["cut at a record", "cut anywhere", "header bit"])
def test_a_damaged_shard_is_named(shards, manifest, damage):
    path = shards / "shard-000001.tar"
    data = bytearray(path.read_bytes())
    second = data.index(b"000000005.")
    if damage == "header bit":
        data[second + 2] ^= 1
    path.write_bytes(data[: {"cut at a record": second, "cut anywhere": 3000}.get(damage)])
    if not manifest:
        (shards / "manifest.json").unlink()
    with pytest.raises(InputError, match=r"shard-000001\.tar is damaged"):
        names(shards)


@pytest.mark.parametrize("form", ["packed", "without an index", "without a manifest", "compressed"])
def test_some_samples_are_read_alone_and_a_shard_is_indexed_at_most_once(shards, form, monkeypatch, tmp_path):
    monkeypatch.setenv("POSDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(records, "indexed", indexed := Mock(wraps=records.indexed))
    name = shards
    if form == "without an index":
        (shards / "shard-000000.tar.idx").unlink()
    elif form != "packed":
        data, name = (shards / "shard-000000.tar").read_bytes(), tmp_path / "theirs.tar"
        name.write_bytes(gzip.compress(data) if form == "compressed" else data)
    for _ in range(2):
        assert [name_of(read()) for read in open_source(str(name), None).readers(0, range(1, 3))] == NAMES[1:3]
    assert indexed.call_count == {"packed": 0, "compressed": 3}.get(form, 1)


def test_a_sample_that_has_changed_is_named_and_a_tar_that_is_replaced_is_indexed_again(shards, tmp_path):
    data = (path := shards / "shard-000000.tar").read_bytes()
    at = data.index(b"IDAT") + 20
    path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    first, second = open_source(str(shards), None).readers(0, range(2))
    assert name_of(second()) == "1.png"
    with pytest.raises(InputError, match=r"shard-000000\.tar is damaged: .* sample '000000000'"):
        first()
    for number, samples in ((1, 4), (2, 3)):
        shutil.copy(shards / f"shard-00000{number}.tar", tmp_path / "theirs.tar")
        assert len(open_source(str(tmp_path / "theirs.tar"), None)) == samples


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_tools_shards_are_read_and_nothing_is_unpickled(tmp_path):
    fields = {
        "jpg": encode_image(page(1).resize((64, 64)), "jpg"),
        "json": b"[1]",
        "txt": b"a",
        "pkl": pickle.dumps(Trap(tmp_path / "ran")),
    }
    write_shard(tmp_path / "00000.tar", [{"__key__": str(index), **fields} for index in range(3)])
    assert json.loads(succeed("evaluate", "gallagher", tmp_path, "task.grids=2", "--json").out)["2x2"]["sets"] == 3
    assert not (tmp_path / "ran").exists()


def test_pipe_needs_permission_and_a_failed_one_is_an_error(shards, tmp_path):
    with pytest.raises(InputError, match="allow_pipe"):
        names(f"pipe:touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()
    assert names(f"pipe:cat {shards}/shard-000000.tar", allow_pipe=True) == NAMES[:4]
    with pytest.raises(InputError, match="status 3"):
        names(f"pipe:cat {shards}/shard-000000.tar; exit 3", allow_pipe=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"shard-000000', '"../shard-000000', "bad entry"),
     ('"format_version": 1', '"format_version": 2', "newer posdiff"),
     ('"puzzle"', '"story"', "packed for the task 'story'"),
     ('"shards"', '"files"', "not a posdiff manifest")],
)  # fmt: skip
def test_manifests_that_cannot_be_followed(shards, old, new, message):
    (shards / "manifest.json").write_text((shards / "manifest.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        names(shards)
