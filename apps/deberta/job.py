"""The shared TensorFlow job, with this objective's metrics and the original's reasons to stop."""

import dataclasses
import math
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from apps.deberta import objective, optimizers
from apps.deberta.rows import Row
from apps.deberta.task import PretrainingTask
from shared.data.dataset import RecordDataset
from shared.errors import UserError
from shared.log import log
from shared.run.background import Rest
from shared.run.loop import StepResult
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf.job import TrainingJob
from shared.tf.runtime import Runtime

_WATCH_FILE = "loss_watch.json"
_MOST_BAD_INTERVALS = 6
_SLURM_MARGIN_SECONDS = 300
_SECONDS_BETWEEN_LINES = 30


@dataclasses.dataclass
class Watch:
    """Averages the metrics over each log interval, and notices a loss that has run away."""

    totals: list[float] = dataclasses.field(default_factory=list)
    steps: int = 0
    best: float | None = None
    bad_intervals: int = 0

    def add(self, means: np.ndarray) -> np.ndarray:
        self.totals = np.add(self.totals or 0.0, means, dtype=np.float64).tolist()
        self.steps += 1
        return np.divide(self.totals, self.steps)

    def end_interval(self, loss: float, step: int) -> None:
        self.totals, self.steps = [], 0
        self.best = min(loss, math.inf if self.best is None else self.best)
        self.bad_intervals = self.bad_intervals + 1 if loss > 2 * self.best else 0
        if self.bad_intervals >= _MOST_BAD_INTERVALS:
            raise UserError(
                f"The loss is {loss:.3f} at step {step}, and has been above twice its best, "
                f"{self.best:.3f}, for {self.bad_intervals} log intervals. The checkpoints so far "
                "are kept. A lower learning rate may help."
            )


class PretrainingJob(TrainingJob[Row]):
    def __init__(
        self,
        task: PretrainingTask,
        dataset: RecordDataset[Row],
        options: RunOptions,
        runtime: Runtime,
        on_start: Callable[["PretrainingJob", bool], None] = lambda job, is_new: None,
    ) -> None:
        super().__init__(task, dataset, options, runtime)
        self._config, self._on_start = task.config, on_start
        self._watch, self._printed = Watch(), time.monotonic()
        self.is_out_of_time = False

    def start(self, checkpoint: Path | None) -> None:
        super().start(checkpoint)
        if checkpoint:
            self._watch = Watch(**files.read_json(str(checkpoint / _WATCH_FILE)))
        self._on_start(self, checkpoint is None)

    def save(self, checkpoint: Path) -> Rest:
        files.write_json(str(checkpoint / _WATCH_FILE), dataclasses.asdict(self._watch))
        return super().save(checkpoint)

    def share(self, tokens: int, labels: int) -> Any:
        return objective.shares(tokens, labels)

    def result(self, number: int, losses: np.ndarray) -> tuple[float, dict[str, float]]:
        metrics = objective.metrics(self._watch.add(losses).tolist(), self._config)
        if number % self._options.log_interval == 0:
            self._watch.end_interval(metrics["total_loss"], number)
            self._print(number, metrics)
        return float(np.dot(losses, objective.loss_weights(self._config))), metrics

    def _print(self, number: int, metrics: dict[str, float]) -> None:
        if time.monotonic() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            shown = (
                f"{name} {value:.4f}" if name.endswith("loss") else f"{name} {value:.1%}"
                for name, value in metrics.items()
            )
            log.info("Step %d: %s", number, ", ".join(shown))

    def train(self, done: int, count: int) -> list[StepResult]:
        started = time.perf_counter()
        steps = super().train(done, count)
        seconds = time.perf_counter() - started
        rows = count * self._task.batch_size * self._options.gradient_accumulation_steps
        scale = self.step.loss_scale.get("scale", 1.0)
        more = {"train_perf": rows / seconds, "loss_scale": float(np.asarray(scale))}
        if isinstance(self.optimizer, optimizers.Recording):
            norms = self.optimizer.norms
            more |= {f"gradient_norm/{block}": float(norms[block].numpy()) for block in norms}
        self._mind_slurm(seconds)
        return [dataclasses.replace(step, extra={**step.extra, **more}) for step in steps]

    def _mind_slurm(self, block_seconds: float) -> None:
        end = os.environ.get("SLURM_JOB_END_TIME", "")
        if not end.isdigit() or self._options.dry_run:
            return
        is_late = time.time() + block_seconds + _SLURM_MARGIN_SECONDS >= int(end)
        if self._runtime.ranks.maximum([is_late])[0]:
            log.info("The Slurm job is about to end, so the run saves and stops.")
            self.is_out_of_time = True
            signal.raise_signal(signal.SIGTERM)
