"""The promise of the apps that train in several processes."""

import json
import re
import signal

from shared.devices import free_port
from tests.harness import INTERVAL, has_rows, steps, stopped_at


def test_all_ranks_stop_together_and_resume_exactly(app, tmp_path):
    shorter = f"--train_steps={3 * INTERVAL}"
    for rank in app.start_ranks(tmp_path / "whole", shorter):
        rank.succeeds()

    run = tmp_path / "stopped"
    chief, other = app.start_ranks(run, shorter)
    chief.wait_until(has_rows(run))
    other.popen.send_signal(signal.SIGTERM)
    stops = {stopped_at(rank.ends_with(-signal.SIGTERM)) for rank in (chief, other)}
    assert stops == {steps(run)[-1]} and max(stops) < 3 * INTERVAL
    for rank in app.start_ranks(run, shorter):
        rank.succeeds()
    assert app.outcome(run) == app.outcome(tmp_path / "whole")


def test_the_cluster_recipes_wiring_makes_one_run_of_two_ranks(app, tmp_path):
    hosts = ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))
    loopback = {"NETWORK_INTERFACE": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    # The chief comes last, as it may on a cluster.
    ranks = [
        app.start(
            tmp_path,
            "--train_steps=2",
            launcher=["deploy/rank", app.engine, rank, hosts],
            environment=loopback,
        )
        for rank in "10"
    ]
    for rank in ranks:
        rank.succeeds()
    assert steps(tmp_path) == [2]
    assert re.search(r"\b2 ", json.loads((tmp_path / "run.json").read_text())["devices"])
