import os
import shutil
import time
from contextlib import closing
from email.utils import formatdate
from unittest.mock import Mock
from urllib.parse import unquote

import pytest

from posdiff import InputError
from posdiff.config.loading import load_run_config
from posdiff.core.errors import without_secrets
from posdiff.io import records, remote
from posdiff.io.shards import name_of
from posdiff.io.sources import open_source
from serving import serving
from support import cli, free_port, loader_of

NAMES = [f"{index}.png" for index in range(11)]


def names(source):
    return [name_of(record) for record in open_source(source, "puzzle")]


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(remote.pulse, "pause", taken.append)
    return taken


@pytest.fixture
def file_of(corpus):
    folder = corpus.puzzles
    return lambda request: (folder / request.path.partition("?")[0].rpartition("/")[2]).read_bytes()


def test_failures_are_retried_aloud_but_not_found_is_final(file_of, pauses, caplog):
    requests = []

    def flaky(request):
        requests.append(request.path)
        if "gone" in request.path:
            return request.reply(404)
        tries = requests.count(request.path)
        return (
            request.reply(503) if tries == 1 else request.reply(200, file_of(request), cut_at=0 if tries == 2 else None)
        )

    with serving(flaky) as url:
        assert names(url) == names(f"{url}/shard-00000{{0,1,2}}.tar") == NAMES
        with pytest.raises(InputError, match=r"gone\.tar.*404"):
            names(f"{url}/gone.tar")
    assert requests.count("/gone.tar") == 1
    assert pauses[:2] == [0.5, 1]
    assert "manifest.json failed (status 503); trying again in 0.5 s" in caplog.messages[0]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured_for_minutes_but_not_for_ever(file_of, pauses, as_date):
    def busy(request):
        if len(pauses) >= 10 and "always" not in request.path:
            return request.reply(200, file_of(request))
        return request.reply(
            429, headers={"Retry-After": formatdate(time.time() + 120, usegmt=True) if as_date else 120}
        )

    with serving(busy) as url:
        assert names(url) == NAMES
        assert pauses == pytest.approx([120] * 10, abs=10)
        with pytest.raises(InputError, match="status 429"):
            names(f"{url}/always")


def test_the_hubs_rate_limit_is_waited_out(file_of, pauses):
    def limited(request):
        return (
            request.reply(200, file_of(request))
            if pauses
            else request.reply(429, headers={"RateLimit": '"api";r=0;t=240'})
        )

    with serving(limited) as url:
        assert names(url) == NAMES
    assert pauses == [241]


def test_gcsfs_is_opened_without_grpc_and_the_variable_does_not_stay(monkeypatch):
    switch = "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"
    monkeypatch.delenv(switch, raising=False)
    monkeypatch.setattr("fsspec.filesystem", lambda protocol: os.environ[switch])
    assert (remote._file_system("gs://bucket/a"), switch in os.environ) == ("false", False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:p@ss/w0rd@host/a.tar?sig=1: gone", "at https://...@host/a.tar?...: gone"),
        ("http://token@host:80/a@b.tar", "http://...@host:80/a@b.tar"),
        ("hf://datasets/a/b@main/train", "hf://datasets/a/b@main/train"),
        ("data.train=pipe:curl -H 'Key: 1' a", "data.train=pipe:..."),
        ("Broken pipe: at write", "Broken pipe: at write"),
    ],
)
def test_secrets_are_hidden_and_nothing_else(text, shown):
    assert without_secrets(text) == without_secrets(shown) == shown


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_cut_download_goes_on_from_where_it_was_if_the_server_can(file_of, pauses, has_ranges):
    starts = []

    def cutting(request):
        starts.append(start := int(request.headers.get("Range", "bytes=0-")[6:-1]))
        start, data = start * has_ranges, file_of(request)
        request.reply(206 if start else 200, data[start:], cut_at=5000 if len(starts) < 3 else None)
        time.sleep(0.1)  # a client that learns of the cut with the bytes drops them

    with serving(cutting) as url:
        assert names(f"{url}/shard-000000.tar") == NAMES[:4]
    assert starts[:3] == [0, 5000, 10000 if has_ranges else 5000]


def test_signed_and_non_ascii_addresses_arrive_as_given_and_are_never_printed(file_of):
    signature = "sig=a%2Fb%3D+c~&token=SECRET"

    def checking(request):
        path, _, query = request.path.partition("?")
        sound = query == signature and unquote(path).startswith("/données 猫/") and request.command == "GET"
        request.reply(200, file_of(request)) if sound else request.reply(403)

    with serving(checking) as url:
        assert names(f"{url}/données 猫?{signature}") == NAMES
        assert names(f"{url}/donn%C3%A9es%20猫/shard-000000.tar?{signature}") == NAMES[:4]
        refused = cli("evaluate", "gallagher", f"{url.replace('//', '//me:SECRET@')}/other.tar?{signature}").err
    assert "status 403" in refused
    assert "SECRET" not in refused


def test_forked_workers_download_after_their_parent_has(corpus, file_of):
    config = load_run_config([*corpus.puzzle_run(), "data.workers=2"])
    server = serving(lambda request: request.reply(200, file_of(request)))
    with server as url, closing(loader_of(config, open_source(url, "puzzle"))) as loader:
        assert all(loader.take().examples for _ in range(4))


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_few_samples_cost_only_their_own_bytes_if_the_server_can(file_of, has_ranges):
    sent = []

    def ranged(request):
        data, asked = file_of(request), request.headers.get("Range") if has_ranges else None
        first, last = map(int, asked[6:].split("-")) if asked else (0, len(data))
        sent.append(len(data[first : last + 1]) / len(data) * request.path.endswith(".tar"))
        request.reply(206 if asked else 200, data[first : last + 1])

    with serving(ranged) as url:
        assert [name_of(read()) for read in open_source(url, "puzzle").readers(1, range(2, 3))] == ["6.png"]
    assert 0 < sum(sent) <= (0.25 if has_ranges else 1)


def test_a_remote_tar_without_a_manifest_is_read_at_the_start_only_if_it_has_changed(corpus, monkeypatch):
    served, indexed = ["shard-000000.tar"], Mock(wraps=records.indexed)
    monkeypatch.setattr(records, "indexed", indexed)
    with serving(
        lambda request: request.reply(200, (corpus.puzzles / served[0]).read_bytes(), {"ETag": served[0]})
    ) as url:
        assert [len(open_source(f"{url}/a.tar", None)) for _ in range(2)] == [4, 4]
        served[0] = "shard-000002.tar"
        assert (len(open_source(f"{url}/a.tar", None)), indexed.call_count) == (3, 2)


def test_s3_folders_globs_and_braces(corpus, tmp_path, monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    shutil.copytree(corpus.puzzles, tmp_path / "bare", ignore=shutil.ignore_patterns("*.json"))
    server.start()
    try:
        store = fsspec.filesystem("s3")
        store.mkdir("bucket")
        store.put(str(corpus.puzzles), "bucket/packed", recursive=True)
        store.put(str(tmp_path / "bare"), "bucket/bare", recursive=True)
        for name in ("packed", "bare/", "packed/*.tar", "bare/shard-00000{0..2}.tar"):
            assert names(f"s3://bucket/{name}") == NAMES
        assert [name_of(read()) for read in open_source("s3://bucket/packed", None).readers(1, range(1, 3))] == NAMES[
            5:7
        ]
        for name, message in (("none", "holds no shards"), ("none.tar", "not found")):
            with pytest.raises(InputError, match=message):
                names(f"s3://bucket/{name}")
    finally:
        server.stop()


def test_an_unknown_store_is_named():
    with pytest.raises(InputError, match="cannot open nosuch://a/b"):
        names("nosuch://a/b")
