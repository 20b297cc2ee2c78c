"""Times one rank on one core beside two Horovod ranks on two: scaling TRAINER_FLAGS.

Two separate trainers at once give the most that this machine's two cores allow.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from shared.storage import files

_STEPS, _WARMUP_STEPS = 4, 1


def main(flags: list[str]) -> None:
    os.chdir(os.environ.pop("BUILD_WORKING_DIRECTORY", "."))
    first, second, *_ = sorted(os.sched_getaffinity(0))
    trainer = [files.embedded("apps/deberta/trainer"), "--model_size=xsmall", "--mode=train"]
    trainer += [
        "--train_batch_size=16",
        "--gradient_accumulation_steps=4",
        f"--train_steps={_STEPS}",
        "--log_interval=1",
        *flags,
    ]

    def tokens_per_second(*core_sets: set[int]) -> float:
        """Of a trainer on each set of cores, with a rank for each core."""
        with tempfile.TemporaryDirectory() as scratch:
            started = []
            for number, cores in enumerate(core_sets):
                os.sched_setaffinity(0, cores)
                own = [f"--model_dir={scratch}/{number}", f"--num_processes={len(cores)}"]
                started.append(subprocess.Popen(trainer + own, stdout=sys.stderr))
            if any([process.wait() for process in started]):  # noqa: C419
                sys.exit("A trainer failed.")
            total = 0.0
            for history in Path(scratch).glob("*/metrics.jsonl"):
                rows = map(json.loads, history.read_text().splitlines()[_WARMUP_STEPS:])
                total += statistics.harmonic_mean([row["tokens_per_second"] for row in rows])
            return total

    rates = {
        "one_rank": tokens_per_second({first}),
        "two_ranks": tokens_per_second({first, second}),
        "two_trainers": tokens_per_second({first}, {second}),
    }
    print(json.dumps({"ratio": rates["two_ranks"] / rates["one_rank"], "per_second": rates}))


if __name__ == "__main__":
    main(sys.argv[1:])
