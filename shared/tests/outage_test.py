"""These wait in real time for gcsfs's own back-off, so only one app's environment runs them."""

import os
import re
from pathlib import Path

import pytest

from shared.errors import UserError
from shared.run.folder import RunFolder
from shared.storage import files
from shared.tests.fake_job import FakeJob, train

pytest_plugins = ["tests.gcs.fixtures"]


def test_a_one_minute_outage_is_survived(bucket, proxy):
    job = train(bucket, FakeJob(lambda step: proxy.go_down(60) if step == 15 else None))
    assert job.trained == list(range(1, 41))
    assert RunFolder(bucket).checkpoints.newest() == 40


def test_a_large_upload_survives_a_lost_answer(bucket, proxy, tmp_path):
    faults = ["drop answer"]
    proxy.fault = lambda request: faults.pop() if faults and "upload_id" in request else None
    (tmp_path / "large").write_bytes(content := os.urandom(6 << 20))
    files.put(tmp_path / "large", f"{bucket}/large")
    assert not faults and files.read_bytes(f"{bucket}/large") == content


def test_a_bucket_that_stays_away_gets_the_checkpoint_next_time(bucket, proxy, monkeypatch):
    monkeypatch.setenv("TRAINYARD_BUCKET_PATIENCE", "1")
    with pytest.raises(UserError, match="Cannot reach") as failure:
        train(bucket, FakeJob(lambda step: proxy.go_down(999) if step == 15 else None))
    local = Path(re.search(r"The newest checkpoint is in (\S+)\. ", str(failure.value))[1])
    assert (local / "checkpoint-40/manifest.json").exists()

    proxy.heal()
    assert train(bucket, train_steps=45).trained == list(range(41, 46))
    assert RunFolder(bucket).checkpoints.steps() == [40, 45]
    assert [row["step"] for row in RunFolder(bucket).history()] == [1, 10, 20, 30, 40, 45]
