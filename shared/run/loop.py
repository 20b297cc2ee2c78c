"""The outer loop. An app gives it a Job, and everything else happens between blocks of steps."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from shared import devices
from shared.devices import Ranks
from shared.errors import UserError
from shared.log import log
from shared.run import profile, report, results
from shared.run.background import Rest
from shared.run.description import Description
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.run.results import Evaluation, ExtraTags
from shared.run.run import Run, open_run
from shared.storage import files

# Long enough to hide the wait for the losses, short enough to answer a signal in time.
BLOCK_SECONDS = 1.0
_POLL_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class StepResult:
    loss: float
    learning_rate: float
    tokens: int  # Real ones, over all ranks.
    extra: Mapping[str, float] = dataclasses.field(default_factory=dict)
    input_seconds: float = 0.0  # That it waited for its input.


class Job(Protocol):
    def start(self, checkpoint: Path | None) -> None:
        """Restores all that `save` wrote, or sets up a new run."""

    def train(self, done: int, count: int) -> list[StepResult]:
        """Runs the `count` updates that follow the first `done`."""

    def save(self, checkpoint: Path) -> Rest:
        """Called on the chief only."""


def train(
    job: Job,
    evaluate: Callable[[], Evaluation] | None,
    options: RunOptions,
    description: Description,
    ranks: Ranks,
    tags: ExtraTags | None = None,
    tracer: profile.Tracer | None = None,
) -> None:
    """Trains to `options.train_steps`. `evaluate` scores the job's weights, on the chief only."""
    if options.dry_run:
        _dry_run(job, options, description, ranks)
        return
    with open_run(options, description, ranks, tags) as run:
        step = run.resumed_step
        announce(options, step)
        if step < options.train_steps or options.evaluates:
            job.start(run.resumed_checkpoint())
        # A kill may have come between this step's save and its evaluation.
        if step and (step >= options.train_steps or not run.is_evaluated(step)):
            _evaluate_if_due(run, step, evaluate)
        run.agree()
        block, blocks_done = 1, 0
        while step < options.train_steps and not run.stopping:
            with contextlib.ExitStack() as stack:
                blocks_done += 1
                if tracer and profile.is_due(run, blocks_done):
                    stack.enter_context(profile.traced(tracer, options))
                step, block = _train_block(job, run, step, block)
            if run.is_save_due(step) or run.stopping:
                run.save(step, job.save)
                _evaluate_if_due(run, step, evaluate)
                run.agree()


def announce(options: RunOptions, step: int) -> None:
    if step >= options.train_steps:
        log.info("Already at step %d: nothing to train. Raise --train_steps to go on.", step)
    elif step:
        log.info("Resuming from checkpoint-%d, up to step %d.", step, options.train_steps)
    else:
        log.info("Training %d steps into %s.", options.train_steps, options.model_dir)


def _train_block(job: Job, run: Run, done: int, most: int) -> tuple[int, int]:
    """Returns the step reached, and the next block's length, which is the same on all ranks."""
    end = next((s for s in range(done + 1, done + most) if run.is_save_due(s)), done + most)
    started = time.perf_counter()
    steps = job.train(done, end - done)
    [seconds] = run.agree([time.perf_counter() - started])
    speed = sum(step.tokens for step in steps) / seconds
    for number, step in enumerate(steps, done + 1):
        row = {
            "loss": step.loss,
            "learning_rate": step.learning_rate,
            "tokens_per_second": speed,
            **step.extra,
        }
        run.record(number, row, saved=number == end and bool(run.stopping))
    run.time.add_block(seconds, sum(step.input_seconds for step in steps))
    run.show_progress(end, row, seconds / len(steps))
    fitting = int(BLOCK_SECONDS * len(steps) / seconds)
    return end, max(1, min(fitting, 4 * most, run.options.steps_per_loop))


def _evaluate_if_due(run: Run, step: int, evaluate: Callable[[], Evaluation] | None) -> None:
    is_due = run.ranks.is_chief and run.is_evaluation_due(step) and not run.stop.signal_number
    if evaluate and is_due:
        evaluation = None
        with run.stop.may_abandon():
            evaluation = evaluate()
        if evaluation:
            run.record_evaluation(step, evaluation)


def _dry_run(job: Job, options: RunOptions, description: Description, ranks: Ranks) -> None:
    done, checkpoint = start_dry_run(options, description)
    job.start(checkpoint)
    seconds: list[float] = []
    # The ranks agree on each time, and so on when to stop.
    while not is_pace_known(seconds):
        started = time.perf_counter()
        job.train(done + len(seconds), 1)
        seconds += ranks.maximum([time.perf_counter() - started])
    report_dry_run(seconds, options.train_steps - done, description)


def start_dry_run(options: RunOptions, description: Description) -> tuple[int, Path | None]:
    """Checks the run folder without changing it. Gives the step and checkpoint to start from."""
    folder = RunFolder(options.model_dir)
    files.check_writable(folder.path)
    description.check_against(folder)
    done = folder.checkpoints.newest() or 0
    return done, folder.checkpoints.fetch(done) if done else None


def is_pace_known(seconds: Sequence[float]) -> bool:
    # The first step compiles.
    return len(seconds) >= 100 or (len(seconds) >= 4 and sum(seconds[1:]) >= 5)


def report_dry_run(seconds: Sequence[float], steps_left: int, description: Description) -> None:
    pace, left = statistics.mean(seconds[len(seconds) // 2 :]), max(steps_left, 0)
    print(
        f"Dry run: settings, data and storage are in order, and nothing was kept.\n"
        f"{pace:.3f} s per step on {description.devices}.\n"
        f"Expected time: {tqdm.format_interval(seconds[0] + pace * left)} for {left} steps, "
        f"without saves and evaluation.\n"
        f"Expected memory: {devices.peak_memory_bytes() / 1e9:.1f} GB on the host."
    )


def follow(
    options: RunOptions,
    load: Callable[[Path], object],
    evaluate: Callable[[], Evaluation],
    *,
    only: str | tuple[str, ...] = "",
) -> None:
    """Scores the newest checkpoint, then each newer one, until the last step or a time-out.

    `load` gets a folder with the checkpoint's files whose names start with `only`.
    """
    folder, scored = RunFolder(options.model_dir), 0
    seen: list[int] = []
    deadline = time.monotonic() + options.eval_timeout
    while True:
        steps = folder.checkpoints.steps()
        if steps != seen and steps and steps[-1] > scored:
            step, _ = folder.load("latest", load, only=only)
            if step > scored:
                scored, evaluation = step, evaluate()
                log.info(results.summarize(step, evaluation))
                if options.dry_run:
                    return
                results.write_evaluation(folder, step, evaluation)
                results.write_metrics(folder, step)
                report.write(folder)
                deadline = time.monotonic() + options.eval_timeout
        seen = steps
        last_step = (folder.description() or {})["settings"]["train_steps"]
        if scored >= last_step or time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
    if not scored:
        raise UserError(f"No checkpoint appeared in {folder.path} in {options.eval_timeout} s.")
