"""Times the trainer beside a stock Seq2SeqTrainer, on the same model and examples per update.

benchmark --train_data=train.jsonl --document_column=document --summary_column=summary

First training alone, in alternating rounds. Then a whole job each, as a process from start to exit:
tokenize, train, evaluate once, save a checkpoint and the final model.
"""

import dataclasses
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from apps.summarizer import config, environment, pretrained
from shared import cli, settings
from shared.benchmark import rounds
from shared.data.rows import RowCheck
from shared.errors import UserError
from shared.log import log
from shared.run.options import RunOptions
from shared.settings import setting
from shared.storage import files

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "model_checkpoint": config.DEFAULT_MODEL,
    "batch_size": 32,
    "rounds": 2,
    "steps": 2,
    "warmup_steps": 1,
}


@dataclasses.dataclass(frozen=True)
class WholeJob:
    job_steps: int = setting(12, "Updates in the whole job. 0: do not time it.", minimum=0)
    job_eval_rows: int = setting(128, "Rows that it evaluates.", minimum=1)


def _time_job(name: str, command: Sequence[str], cache: str) -> dict[str, float]:
    log.info("The whole job: %s", name)
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        variables = {**os.environ, "TRAINYARD_CACHE": cache}
        process = subprocess.Popen(command, stdout=output, stderr=output, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise UserError(f"The whole job of {name!r} failed:\n{output.read()[-4000:]}")
    return {"seconds": seconds, "peak_bytes": usage.ru_maxrss * 1024}


def main() -> None:
    from apps.summarizer.sources import Source

    environment.quieten()
    environment.use_locked_compiler()
    values = _DEFAULTS | settings.typed_flags()
    turns, job = settings.build(rounds.RoundOptions, values), settings.build(WholeJob, values)
    run, text = settings.build(RunOptions, values), settings.build(config.Text, values)
    size = settings.build(config.Training, values).batch_size
    timed_steps = turns.warmup_steps + turns.rounds * turns.steps
    count = max(timed_steps, job.job_steps) * size
    source = Source.of(run.train_data, "train_data", "train")
    rows = source.rows((text.document_column, text.summary_column), RowCheck(False))
    lines = [
        json.dumps({"article": document, "highlights": summary}) + "\n"
        for document, summary in itertools.islice(rows, count + job.job_eval_rows)
    ]
    if len(lines) < size:
        raise UserError(f"--train_data has {len(lines)} rows, fewer than one batch.")

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "train.jsonl").write_text("".join(lines[:count]))
        Path(scratch, "eval.jsonl").write_text("".join(lines[-job.job_eval_rows :]))
        common = {
            "init_checkpoint": pretrained.locate(values["model_checkpoint"]),
            "train_data": f"{scratch}/train.jsonl",
            "eval_data": f"{scratch}/eval.jsonl",
            "prefix": "summarize: ",
            "batch_size": size,
            "precision": run.precision,
            "seed": config.RUN_DEFAULTS["seed"],
            "eval_interval": 0,
            "checkpoint_interval": 0,
        }

        def work(name: str, steps: int, timed: int) -> str:
            own = {"model_dir": f"{scratch}/{name}", "train_steps": steps, "timed_steps": timed}
            return json.dumps(common | own)

        ours, peer, trainer = (
            files.embedded(f"apps/summarizer/{name}")
            for name in ("benchmark/ours", "benchmark/peer", "trainer")
        )
        # The rounds are the start of a long run, so that a GPU compiles as it would there.
        race = {"ours": (ours, "train"), "peer": (peer, "stock"), "tuned": (peer, "tuned")}
        commands = {
            name: [*start, work(name, 100_000, timed_steps)]
            for name, start in (race | {"matmul": (ours, "matmul")}).items()
        }
        results, more = rounds.race(commands, turns), {}
        if job.job_steps:
            flags = common | {"model_dir": f"{scratch}/job", "train_steps": job.job_steps}
            commands = {
                "ours": [trainer, *(f"--{name}={value}" for name, value in flags.items())],
                "peer": [peer, "job", work("peer-job", job.job_steps, job.job_steps)],
            }
            jobs = {name: _time_job(name, commands[name], f"{scratch}/cache") for name in commands}
            more = {"ratio_job": jobs["peer"]["seconds"] / jobs["ours"]["seconds"], "job": jobs}
        rounds.print_summary(results, "tokens", precision=run.precision, **more)


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions, defaults=_DEFAULTS)
    settings.define_flags(WholeJob)
    settings.define_flags(RunOptions, only=["train_data", "precision"], defaults=_DEFAULTS)
    settings.define_flags(config.Original, only=["model_checkpoint"])
    settings.define_flags(config.Text, only=["document_column", "summary_column"])
    settings.define_flags(config.Training, only=["batch_size"], defaults=_DEFAULTS)
    cli.run(main)
