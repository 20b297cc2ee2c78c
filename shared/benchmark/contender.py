"""The measured side of a benchmark. It runs in any environment, so it imports no package."""

import json
import os
import resource
import sys
import time
from collections.abc import Callable, Mapping

# What a round did: `work` in the benchmark's unit, and `flops` where the contender knows them.
Report = Mapping[str, float]


def serve(run_round: Callable[[int], Report]) -> None:
    """Runs as many steps as each line of input asks, and answers with a line of JSON."""
    answers = os.fdopen(int(os.environ["BENCHMARK_ANSWERS"]), "w", buffering=1)
    for line in sys.stdin:
        started = time.perf_counter()
        report = run_round(int(line))
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({**report, "seconds": seconds, "peak_bytes": peak}), file=answers)
