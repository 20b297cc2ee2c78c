"""Runs an app's benchmark on a tiny model, to see that all sides do the same work."""

import json

import pytest

from shared.storage import files
from tests.harness import Process


def assert_same_work(app, params, flags, regroups=""):
    """The contender that `regroups` trains on other rows in each update, so it cannot compare."""
    command = [files.embedded(f"apps/{app}/benchmark/compare"), "--rounds=2", "--precision=float32"]
    for workload in params["workloads"].split(","):
        output = Process([*command, f"--workload={workload}", *flags]).succeeds()
        summary = json.loads(output.splitlines()[-1])
        work, outcome = summary["work"], summary["outcome"]
        assert min(work["ours"]) > 0 and "peer" in work
        for name in work.keys() - {"ours", regroups if workload == "train" else ""}:
            assert work[name] == work["ours"], (workload, name)
            assert outcome[name] == pytest.approx(outcome["ours"], rel=1e-4), (workload, name)
