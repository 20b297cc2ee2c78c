"""The measured side of a benchmark. It runs in any environment, so it imports no package."""

import dataclasses
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from shared import devices

T = TypeVar("T")

# What a round did: `work` in the benchmark's unit, and `flops` where the contender knows them.
# `outcome` is a figure that the same work makes equal, such as the mean loss.
Report = Mapping[str, float]
Round = Callable[[int], Report]

WORKLOADS = ("train", "evaluate", "predict", "preprocess")
WORK_FILE = "work.json"


@dataclasses.dataclass(frozen=True)
class Work:
    """What `rounds.compare` leaves for every contender."""

    # ours, matmul, peer, or a tuned peer's name.
    contender: str
    folder: Path
    values: Mapping[str, Any]

    @classmethod
    def read(cls) -> "Work":
        name, folder = sys.argv[1], Path(sys.argv[2])
        if name == "ours":
            # As our commands do.
            devices.collect_garbage_seldom()
        return cls(name, folder, json.loads((folder / WORK_FILE).read_text()))

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @property
    def is_tuned(self) -> bool:
        return self.contender != "peer"

    @property
    def compiles(self) -> bool:
        return self.contender == "compiled"

    def turns(self, examples: Iterable[T]) -> Callable[[int], list[T]]:
        """Gives the next examples for so many steps."""
        remaining = iter(examples)
        return lambda steps: list(itertools.islice(remaining, steps * self["step_size"]))


def _peak_bytes() -> int:
    """On the GPU, where torch uses one."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved()
    # getrusage would count the memory of the process that started this one.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def serve(run_round: Round) -> None:
    """Runs as many steps as each line of input asks, and answers with a line of JSON."""
    answers = os.fdopen(int(os.environ["BENCHMARK_ANSWERS"]), "w", buffering=1)
    for line in sys.stdin:
        started = time.perf_counter()
        report = run_round(int(line))
        seconds = time.perf_counter() - started
        print(json.dumps({**report, "seconds": seconds, "peak_bytes": _peak_bytes()}), file=answers)


def preprocessing(work: Work, write: Callable[[Path], float]) -> Round:
    """A step lets `write` fill an empty folder from the whole input. It returns the outcome."""
    numbers = itertools.count()

    def run_round(steps: int) -> Report:
        for _ in range(steps):
            (folder := work.folder / f"{work.contender}-{next(numbers)}").mkdir()
            outcome = write(folder)
        return {"work": steps * work["input_bytes"] / 1e6, "outcome": outcome}

    return run_round
