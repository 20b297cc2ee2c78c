"""The promise of the apps that train in several processes."""

import signal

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
