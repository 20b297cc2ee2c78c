"""Measures what an app's safety costs: a slow bucket, a late resume and a ten times larger corpus.

Flags after the app's description go to its trainer.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared.storage import files
from tests.gcs import server
from tests.harness import App

LATENCY_STEPS = 1500
LATE_STEP = 100_000


def training_seconds(app, run, flags):
    """From the first to the last logged step, by the times in the run's TensorBoard events."""
    from tensorboardX.proto.event_pb2 import Event

    from shared.data import tfrecord
    from shared.storage import cache

    app.start(
        run, "--mode=train", f"--train_steps={LATENCY_STEPS}", "--checkpoint_interval=250", *flags
    ).succeeds()
    [file] = files.find(f"{run}/summaries/train").values()
    with cache.local_file(file).open("rb") as stream:
        events = [Event.FromString(tfrecord.read(stream, *span)) for span in tfrecord.spans(stream)]
    times = [event.wall_time for event in events if event.HasField("summary")]
    return times[-1] - times[0]


def slow_bucket(app, flags):
    seconds = {0: [], 2: []}
    with server.serving() as proxy:
        for number, latency in enumerate([0, 2, 0]):
            proxy.latency = latency
            seconds[latency].append(training_seconds(app, f"{server.BUCKET}/{number}", flags))
    return {"speed_kept": statistics.mean(seconds[0]) / seconds[2][0], "seconds": seconds}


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
