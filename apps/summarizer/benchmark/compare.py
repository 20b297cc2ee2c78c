"""Times the summarizer beside a stock Seq2SeqTrainer, on the same model and examples per update.

benchmark --train_data=train.jsonl --document_column=document --summary_column=summary

After training's rounds come those of the whole job, each a process from start to exit: tokenize,
train, evaluate once, save a checkpoint and the final model.
"""

import dataclasses
import itertools
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apps.summarizer import config, environment, pretrained
from shared import cli, settings
from shared.benchmark import rounds, timing
from shared.benchmark.contender import WORK_FILE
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
    # The rounds are the start of a run of this length, so that a GPU compiles as it would there.
    "train_steps": 100_000,
}


@dataclasses.dataclass(frozen=True)
class WholeJob:
    job_steps: int = setting(12, "Updates in the whole job. 0: do not time it.", minimum=0)
    job_eval_rows: int = setting(128, "Rows that it evaluates.", minimum=1)
    job_rounds: int = setting(2, "Times that each contender does it, in turns.", minimum=1)


def _time_jobs(folder: Path, job: WholeJob, peers: Sequence[str]) -> dict[str, Any]:
    work = json.loads((folder / WORK_FILE).read_text())
    work |= {"workload": "job", "all_steps": job.job_steps}
    work["flags"]["train_steps"] = job.job_steps
    flags = [f"--{name}={value}" for name, value in work["flags"].items()]
    trainer, peer = (files.embedded(f"apps/summarizer/{n}") for n in ("trainer", "benchmark/peer"))
    runs: dict[str, list[timing.Timing]] = {name: [] for name in ("ours", *peers)}
    for number, name in itertools.product(range(job.job_rounds), runs):
        log.info("The whole job, round %d of %d: %s", number + 1, job.job_rounds, name)
        # A folder of its own, so that no run finds a checkpoint or tokenized rows.
        with tempfile.TemporaryDirectory(dir=folder) as own:
            Path(own, WORK_FILE).write_text(json.dumps(work))
            ours = [trainer, *flags, f"--model_dir={own}/run"]
            command = ours if name == "ours" else [peer, name, own]
            variables = {**os.environ, "TRAINYARD_CACHE": f"{own}/cache"}
            runs[name].append(timing.timed(command, variables))
    seconds = {name: sum(run.seconds for run in each) for name, each in runs.items()}
    return {
        "ratio_job": seconds["peer"] / seconds["ours"],
        "ratio_job_tuned": min(seconds[name] for name in peers) / seconds["ours"],
        "job": {name: [run._asdict() for run in each] for name, each in runs.items()},
    }


def main() -> None:
    from apps.summarizer.sources import Source

    environment.quieten()
    environment.use_locked_compiler()
    from apps.summarizer.device import Device

    values = _DEFAULTS | settings.typed_flags()
    run, text = settings.build(RunOptions, values), settings.build(config.Text, values)
    precision = Device.choose(run.precision).precision
    size, job = settings.build(config.Training, values).batch_size, settings.build(WholeJob, values)
    turns = settings.build(rounds.RoundOptions, values).with_update(size)
    source = Source.of(run.train_data, "train_data", "train")
    rows = source.rows((text.document_column, text.summary_column), RowCheck(False))
    count = max(turns.all_steps * turns.step_size, job.job_steps * size * turns.trains)
    is_whole = turns.workload == "preprocess"
    lines = [
        json.dumps({"article": article, "highlights": summary}) + "\n"
        for article, summary in itertools.islice(rows, None if is_whole else count)
    ]
    if len(lines) < size and not is_whole:
        raise UserError(f"The benchmark has {len(lines)} rows, and --batch_size is {size}.")

    with tempfile.TemporaryDirectory() as scratch:
        train, validation = Path(scratch, "train.jsonl"), Path(scratch, "eval.jsonl")
        train.write_text(
            "".join(lines if is_whole else itertools.islice(itertools.cycle(lines), count))
        )
        validation.write_text("".join(lines[-job.job_eval_rows :]))
        flags = {
            "init_checkpoint": pretrained.locate(values["model_checkpoint"]),
            "train_data": str(train),
            "eval_data": str(validation),
            "prefix": "summarize: ",
            "batch_size": size,
            "precision": precision,
            "seed": config.RUN_DEFAULTS["seed"],
            "train_steps": run.train_steps,
            "eval_interval": 0,
            "checkpoint_interval": 0,
            "max_input_length": text.max_input_length,
            "max_target_length": text.max_target_length,
        }
        inputs = rounds.inputs(files.expand(str(train), "train_data"))
        work = {**inputs, "flags": flags, "precision": precision, "all_steps": turns.all_steps}
        results = rounds.compare(config.APP, turns, Path(scratch), work)
        more = {}
        if turns.trains and job.job_steps and "peer" in results:
            peers = [name for name in ("peer", "tuned") if name in results]
            more = _time_jobs(Path(scratch), job, peers)
    unit = "tokens" if turns.trains else "documents"
    rounds.print_summary(results, turns, unit, precision=precision, **more)


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(WholeJob)
    settings.define_flags(
        RunOptions, only=["train_data", "precision", "train_steps"], defaults=_DEFAULTS
    )
    settings.define_flags(config.Original, only=["model_checkpoint"])
    settings.define_flags(config.Text, only=set(settings.names(config.Text)) - {"prefix"})
    settings.define_flags(config.Training, only=["batch_size"], defaults=_DEFAULTS)
    cli.run(main)
