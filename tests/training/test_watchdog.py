"""Every phase of a run is held to `train.timeout`, and work that moves is left alone."""

import threading
import time
from contextlib import closing

import pytest

from posdiff.config.loading import load_run_config
from posdiff.training import watchdog
from posdiff.training.cluster import Cluster
from posdiff.training.session import train
from posdiff.training.stopping import HANG_STATUS, StopRequest
from posdiff.training.train import _process_restored


class Ended(Exception):
    pass


@pytest.fixture
def ended(monkeypatch):
    """Set in place of ending the process."""
    event = threading.Event()
    monkeypatch.setattr(watchdog, "_TICK", 0.02)
    monkeypatch.setattr(watchdog, "leave_at_once", lambda status: status == HANG_STATUS and event.set())
    return event


@pytest.mark.parametrize(
    ("hung", "doing"),
    [
        ("preparation.open_sources", "opening the data"),
        ("preparation.initial_model", "loading the model"),
        ("preparation.fill_cache", "caching frozen features"),
        ("checkpoint.CheckpointWriter._write", "saving step 0"),
        ("validation.solve_source", "validation at step 1"),
    ],
)
def test_a_hang_in_any_phase_is_named_and_ends_the_run(corpus, tmp_path, monkeypatch, caplog, ended, hung, doing):
    config = load_run_config([*corpus.puzzle_run(), "train.steps=1", f"out={tmp_path}"])
    with closing(watchdog.Watchdog(0, 1, 0.2, StopRequest())) as dog, _process_restored():

        def hang(*_):
            dog.start()
            raise Ended(ended.wait(60))

        monkeypatch.setattr(f"posdiff.training.{hung}", hang)
        with pytest.raises(Ended, match="True"):
            train(config, Cluster.join(), dog)
    assert f"{doing} has been waiting" in caplog.text


def test_a_download_that_reports_nothing_is_progress(tmp_path, ended):
    with closing(watchdog.Watchdog(0, 1, 1.0, StopRequest())) as dog:
        dog.start()
        while dog._tick < 100:
            (tmp_path / "part").write_bytes(bytes(2**19))
            time.sleep(0.02)
        assert not ended.is_set()
        assert ended.wait(60)
