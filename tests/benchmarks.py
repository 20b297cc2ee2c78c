"""Runs an app's benchmark on a tiny model, to see that all sides do the same work."""

import json

import pytest

from shared.storage import files
from tests.harness import Process


def assert_same_work(app, params, flags, other_optimizer=""):
    """A contender with an `other_optimizer` has the same loss only until its first update."""
    command = [files.embedded(f"apps/{app}/benchmark/compare"), "--rounds=2", "--precision=float32"]
    for workload in params["workloads"].split(","):
        output = Process([*command, f"--workload={workload}", *flags]).succeeds()
        summary = json.loads(output.splitlines()[-1])
        work, outcome = summary["work"], summary["outcome"]
        assert min(work["ours"]) > 0 and "peer" in work
        for name in work.keys() - {"ours"}:
            assert work[name] == work["ours"], (workload, work)
            turns = slice(1 if name == other_optimizer else None)
            # Random samples have no outcome to compare.
            if outcome["ours"][0] is not None:
                expected = pytest.approx(outcome["ours"][turns], rel=1e-4)
                assert outcome[name][turns] == expected, (workload, outcome)
