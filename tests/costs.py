"""Measures what an app's safety costs: a slow bucket, a late resume and a ten times larger corpus.

Flags after the app's description go to its trainer.
"""

import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from shared.storage import files
from tests.gcs import server
from tests.harness import App

LATENCY_TURNS, TURN_SECONDS = 4, 15
LATE_STEP = 100_000


def logged_steps(run):
    """The time and the step of each row, from the run's TensorBoard events."""
    from tensorboardX.proto.event_pb2 import Event

    from shared.data import tfrecord
    from shared.storage import cache

    [file] = files.find(f"{run}/summaries/train").values()
    with cache.local_file(file).open("rb") as stream:
        events = [Event.FromString(tfrecord.read(stream, *span)) for span in tfrecord.spans(stream)]
    return [(event.wall_time, event.step) for event in events if event.HasField("summary")]


def slow_bucket(app, flags):
    """One run, while the delay goes on and off in turns, so that noise hits both alike."""
    with server.serving() as proxy:
        run = f"{server.BUCKET}/run"
        endless = ("--mode=train", "--train_steps=1000000", "--checkpoint_interval=250")
        process = app.start(run, *endless, *flags)
        process.wait_until(lambda: "left" in process.output, pause=0.1)
        switches = [time.time()]
        for latency in [2, 0] * LATENCY_TURNS:
            proxy.latency = latency
            time.sleep(TURN_SECONDS)
            switches.append(time.time())
        process.popen.terminate()
        process.ends_with(-signal.SIGTERM)
        steps = np.interp(switches, *zip(*logged_steps(run), strict=True))
    slow, quick = (np.diff(steps) / np.diff(switches)).reshape(-1, 2).T
    rates = {"slow": slow.round(1).tolist(), "quick": quick.round(1).tolist()}
    return {"speed_kept": slow.mean() / quick.mean(), "steps_per_second": rates}


def one_more_step(app, run, step, flags):
    """The command's seconds and its peak memory."""
    started = time.perf_counter()
    process = app.start(run, "--mode=train", f"--train_steps={step + 1}", *flags)
    _, status, usage = os.wait4(process.popen.pid, 0)
    assert status == 0, process.output
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def late_resume(app, scratch, flags):
    """The late run is the early one renumbered, with its data position as many epochs further."""
    from shared.checkpoints.store import CheckpointStore

    seconds = {}
    for step in (100, LATE_STEP):
        run = scratch / f"resume-{step}"
        app.start(run, "--mode=train", "--train_steps=100", *flags).succeeds()
        moved = (run / "checkpoint-100").rename(run / "moved")
        (moved / "manifest.json").unlink()
        position = json.loads((moved / "data_position.json").read_text())
        position["epoch"] = (position["epoch"] + 1) * step // 100 - 1
        (moved / "data_position.json").write_text(json.dumps(position))
        CheckpointStore(str(run)).commit(step, moved)
        row = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
        rows = (json.dumps(row | {"step": number}) + "\n" for number in range(10, step + 1, 10))
        (run / "metrics.jsonl").write_text("".join(rows))
        seconds[step] = one_more_step(app, run, step, flags)[0]
    return seconds


def larger_corpus(app, scratch, flags):
    text, peaks = Path(app.train_data).read_bytes(), {}
    for megabytes in (5, 50):
        corpus = scratch / f"{megabytes}-{Path(app.train_data).name}"
        corpus.write_bytes(text * (megabytes * 10**6 // len(text)))
        more = [*flags, f"--train_data={corpus}"]
        seconds, peak = one_more_step(app, scratch / f"corpus-{megabytes}", 20, more)
        peaks[f"{megabytes} MB"] = {"seconds": seconds, "peak_bytes": peak}
    return peaks


def main(description, *flags):
    app = App.of(description)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(TRAINYARD_CACHE=f"{scratch}/cache", TEST_TMPDIR=scratch)
        results = {
            "resume_seconds": late_resume(app, Path(scratch), flags),
            "corpus": larger_corpus(app, Path(scratch), flags),
            "slow_bucket": slow_bucket(app, flags),
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
