"""Kills a trainer at 50 random moments, half of them on disk and half in a bucket."""

import collections
import random
import subprocess
import time

import pytest

from tests.harness import steps

pytest_plugins = ["tests.fixtures", "tests.gcs.fixtures"]

KILLS = 25
FLAGS = ["--checkpoint_interval=4"]


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_random_kills_change_no_bit(app, reference, place, tmp_path, bucket, proxy):
    draw, tally, expected = random.Random(place), collections.Counter(), app.outcome(reference)
    proxy.latency = 0.01
    start_up = 2.0
    while tally["kills"] < KILLS:
        name = f"run-{tally['runs']}"
        run = str(tmp_path / name) if place == "disk" else f"{bucket}/{name}"
        cache = tmp_path / f"{name}-cache"
        while True:
            started = time.monotonic()
            process = app.start(run, *FLAGS, environment={"TRAINYARD_CACHE": str(cache)})
            if tally["kills"] >= KILLS:
                break
            # Start-up takes most of a tiny run's time, so most kills are timed from its end.
            phase = "start-up" if draw.random() < 0.2 else "training"
            while phase == "training" and process.popen.poll() is None:
                if "tokens/s" in process.output or "nothing to train" in process.output:
                    start_up = time.monotonic() - started
                    break
                time.sleep(0.01)
            try:
                process.popen.wait(draw.uniform(0, start_up if phase == "start-up" else 0.6))
                break
            except subprocess.TimeoutExpired:
                process.kill()
            unfinished = [
                *tmp_path.glob(f"{name}*/**/.saving"),
                *tmp_path.glob(f"{name}/*/pending.json"),
            ]
            waiting = list(cache.glob("runs/*/*/checkpoint-*/manifest.json"))
            tally.update(["kills", f"in {phase}"])
            tally.update(
                {"in a save or prune": bool(unfinished), "with uploads due": bool(waiting)}
            )
        process.succeeds()
        assert app.outcome(run) == expected
        assert len(steps(run)) == 2
        tally["runs"] += 1
    print(f"\n{place}: {dict(tally)}")
