"""Starts an app's trainer as a user would, and reads what it leaves behind."""

import contextlib
import dataclasses
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from shared.checkpoints.store import CheckpointStore
from shared.devices import free_port
from shared.storage import files

STEPS = 120
INTERVAL = 20
TIMEOUT = 400


class Process:
    def __init__(self, command, environment=None, largest_file=None, cwd=None):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        descriptor, log = tempfile.mkstemp(".log", dir=os.environ.get("TEST_TMPDIR"))
        self._log = Path(log)
        self.popen = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=descriptor,
            stderr=descriptor,
            env={**os.environ, **(environment or {})},
            cwd=cwd,
            preexec_fn=limit if largest_file else None,
            start_new_session=True,
        )
        os.close(descriptor)

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_until(self, condition, pause=0.002):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert self.popen.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(pause)
        return self

    def kill(self):
        """With any children, as when the machine goes away."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def ends_with(self, status):
        try:
            assert self.popen.wait(TIMEOUT) == status, self.output
        finally:
            self.kill()
        assert "Traceback" not in self.output, self.output
        return self.output

    def succeeds(self):
        return self.ends_with(0)

    def fails(self):
        return self.ends_with(1)


@dataclasses.dataclass(frozen=True)
class App:
    """The attributes of promise_tests in defs.bzl."""

    trainer: str
    engine: str
    has_profile: bool
    train_data: str
    eval_data: str
    flags: list
    other_shape: str
    diverging_flags: list
    multi_process_flags: list
    volatile_files: list

    @classmethod
    def of(cls, path):
        described = json.loads(Path(path).read_text())
        for name in ("trainer", "train_data", "eval_data"):
            described[name] = files.embedded(described[name])
        return cls(**described)

    def start(self, model_dir, *flags, launcher=(), **options):
        command = [
            *launcher,
            self.trainer,
            *("--mode=train_and_eval", f"--model_dir={model_dir}", "--keep_checkpoints=2"),
            *(f"--train_data={self.train_data}", f"--eval_data={self.eval_data}"),
            *(f"--train_steps={STEPS}", f"--checkpoint_interval={INTERVAL}", "--eval_interval=0"),
            *self.flags,
            *flags,
        ]
        return Process(command, **options)

    def start_ranks(self, model_dir, *flags):
        """Two processes on loopback, told of each other in TensorFlow's way and in torch's."""
        return [
            self.start(model_dir, *self.multi_process_flags, *flags, environment=environment)
            for environment in rank_environments(2)
        ]

    def outcome(self, model_dir):
        """All that must not depend on interruptions."""
        folder = str(model_dir)
        metrics = files.read_json(f"{folder}/metrics.json")
        manifest, _ = CheckpointStore(folder).verify(metrics["step"])
        lines = files.read_bytes(f"{folder}/metrics.jsonl").splitlines()
        rows = [(row["step"], row["loss"]) for row in map(json.loads, lines)]
        assert [step for step, _ in rows] == sorted(dict(rows)), "a step was logged twice"
        return {
            "files": {n: f for n, f in manifest["files"].items() if n not in self.volatile_files},
            "metrics": {name: metrics[name] for name in ("step", "train_loss", "eval_loss")},
            # A stop adds a row of its own.
            "losses": [row for row in rows if row[0] == 1 or row[0] % INTERVAL == 0],
        }


def assert_all_end(pids):
    def is_alive(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"

    deadline = time.monotonic() + 30
    while alive := list(filter(is_alive, pids)):
        assert time.monotonic() < deadline, alive
        time.sleep(0.1)


def rank_environments(count):
    ports = [free_port() for _ in range(count)]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    return [
        {
            "TF_CONFIG": json.dumps(
                {"cluster": cluster, "task": {"type": "worker", "index": rank}}
            ),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(ports[0]),
            "GLOO_SOCKET_IFNAME": "lo",
            **dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
            **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count)),
        }
        for rank in range(count)
    ]


def has_rows(run):
    return lambda: (run / "metrics.jsonl").exists() and (run / "metrics.jsonl").stat().st_size


def stopped_at(output):
    return int(re.search(r"Stopped at step (\d+)", output)[1])


def steps(model_dir):
    return CheckpointStore(str(model_dir)).steps()


def snapshot(model_dir):
    return {name: files.checksum(file) for name, file in files.find(str(model_dir)).items()}


def largest_file(checkpoint):
    return max((path for path in checkpoint.rglob("*") if path.is_file()), key=os.path.getsize)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
