"""With the real clients, offline."""

import json
import logging
import struct
import sys
from unittest.mock import Mock

import mlflow
import pytest
from wandb.proto.wandb_internal_pb2 import Record

import posdiff
from posdiff.io.run_folder import RunFolder
from posdiff.training import trackers
from serving import serving
from support import cli, succeed


@pytest.fixture
def train(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    config, *settings = corpus.puzzle_run()
    return lambda *more: posdiff.train(config, [*settings, "train.log_every=1", "out=run", *more])


def wandb_records(path):
    """An offline run is a LevelDB log: blocks of 32 KiB, in which each fragment has a header of 7 bytes."""
    data, at, record = path.read_bytes(), 7, b""
    while at < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : (at := at + 7 + size)]
        at += left if (left := -at % 2**15) < 7 else 0
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(record)
            record = b""


def test_both_get_config_curves_and_samples_and_a_resumed_job_is_the_same_run(train, caplog):
    for steps in (2, 3):
        folder = train(f"train.steps={steps}", "train.trackers=[wandb,mlflow]")
    assert not [message for name, _, message in caplog.record_tuples if name == "posdiff" and "failed" in message]
    losses = {row["step"]: row["loss"] for row in RunFolder(folder).rows() if "loss" in row}
    assert list(losses) == [1, 2, 3]

    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("posdiff").experiment_id])
    assert (run.info.status, run.data.params["denoiser.kind"]) == ("FINISHED", "seam")
    assert {one.step: one.value for one in client.get_metric_history(run.info.run_id, "loss")} == losses
    assert len(client.list_artifacts(run.info.run_id, "samples")) == 2

    records = [record for path in folder.glob("wandb/offline-*/*.wandb") for record in wandb_records(path)]
    starts = [record.run for record in records if record.HasField("run")]
    assert len({start.run_id for start in starts}) == 1 < len(starts)
    assert "denoiser" in {item.key for item in starts[0].config.update}
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in one.history.item} for one in records
    ]
    assert {row["step"]: row["loss"] for row in rows if "loss" in row} == losses
    assert len(list(folder.glob("wandb/offline-*/files/media/images/sample*"))) == 2


def test_a_tracker_that_is_absent_or_fails_never_stops_training(train, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setattr(trackers, "_Mlflow", Mock(return_value=Mock(id="a", write=Mock(side_effect=OSError("down")))))
    assert RunFolder(train("train.steps=2", "train.trackers=[wandb,mlflow]")).model.exists()
    assert "pip install 'posdiff[wandb]'" in caplog.text
    assert "mlflow failed, and will be tried again: down" in caplog.text


def test_no_secret_is_stored_printed_or_sent_and_a_fresh_signature_resumes(
    train, corpus, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "posdiff")
    pipe = f"pipe:TOKEN=hunter2 cat {corpus.puzzles}/shard-000000.tar"
    with serving(
        lambda request: request.reply(200, (corpus.puzzles / request.path[1:].partition("?")[0]).read_bytes())
    ) as url:
        for steps in (1, 2):
            signed = f"{url.replace('//', '//me:hunter2%40hunter2@')}?sig=hunter2-{steps}"
            changes = [f"data.train={signed}", f"data.val={pipe}", "data.allow_pipe=true", f"train.steps={steps}"]
            monkeypatch.setattr(sys, "argv", ["train.py", *changes])
            folder = train(*changes, "train.trackers=[wandb,mlflow]")
        printed = [succeed("evaluate", folder, signed, "--limit=1", "--json"), succeed("config", *changes)]
    printed += [cli("evaluate", folder, f"{pipe}; exit 1", *allowed) for allowed in ([], ["--allow-pipe"])]
    assert "resuming from step 1" in caplog.text
    assert "new epoch" not in caplog.text
    assert "hunter2" not in caplog.text + repr(printed)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []
    with pytest.raises(posdiff.InputError, match="give it again in full"):
        posdiff.train(folder / "config.yaml", ["train.steps=3"])
