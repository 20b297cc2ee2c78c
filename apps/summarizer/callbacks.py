"""Calls the shared run's checkpoints, reports and signals from transformers' loop."""

import contextlib
import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from apps.summarizer import saving
from apps.summarizer.evaluation import Evaluator
from apps.summarizer.group import Group
from apps.summarizer.seq2seq import Trainer
from shared.run import loop, profile
from shared.run.run import Run


def _tracer(folder: str) -> Any:
    return torch.profiler.profile(
        on_trace_ready=lambda trace: trace.export_chrome_trace(f"{folder}/profile.trace.json")
    )


class Restore(transformers.TrainerCallback):
    def __init__(self, trainer: Trainer, checkpoint: Path) -> None:
        self._trainer, self._checkpoint = trainer, checkpoint

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        saving.restore(self._trainer, self._checkpoint)


class KeepRun(transformers.TrainerCallback):
    def __init__(self, trainer: Trainer, run: Run, group: Group, evaluate: Evaluator | None):
        self._trainer, self._run, self._group, self._evaluate = trainer, run, group, evaluate
        self._losses: list[torch.Tensor] = []
        self._tokens, self._block, self._started = 0, 1, 0.0
        self._blocks_started, self._tracing = 0, contextlib.ExitStack()

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        run, step = self._run, self._run.resumed_step
        # A kill may have come between this step's save and its evaluation.
        [unscored] = run.agree([run.ranks.is_chief and not run.is_evaluated(step)])
        if step and (unscored or step >= run.options.train_steps):
            self._evaluate_if_due(step)
        self._go_on(control)

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        run, step = self._run, state.global_step
        self._losses.append(self._trainer.update_loss)
        self._tokens += self._trainer.update_tokens
        if len(self._losses) < self._block and not run.is_save_due(step):
            return
        self._record_block(step)
        self._tracing.close()
        if run.is_save_due(step) or run.stopping:
            self._save(step)
            self._evaluate_if_due(step)
        self._go_on(control)

    def _go_on(self, control: Any) -> None:
        control.should_training_stop |= bool(self._run.stopping)
        self._blocks_started += 1
        if profile.is_due(self._run, self._blocks_started) and not control.should_training_stop:
            self._tracing.enter_context(profile.traced(_tracer, self._run.options))
        self._started = time.perf_counter()

    def _record_block(self, end: int) -> None:
        run, losses = self._run, self._group.sum(torch.stack(self._losses).tolist())
        [seconds] = run.agree([time.perf_counter() - self._started])
        for step, loss in enumerate(losses, end - len(losses) + 1):
            row = {
                "loss": loss,
                "learning_rate": self._trainer.learning_rate(step - 1),
                "tokens_per_second": self._tokens / seconds,
            }
            run.record(step, row, saved=step == end and bool(run.stopping))
        run.time.add_block(seconds, self._trainer.input_seconds)
        self._trainer.input_seconds = 0.0
        run.show_progress(end, row, seconds / len(losses))
        # A GPU runs ahead of Python, so its losses are read once per block.
        if not self._trainer.device.is_cpu:
            fitting = int(loop.BLOCK_SECONDS * len(losses) / seconds)
            self._block = max(1, min(fitting, run.options.steps_per_loop))
        self._losses, self._tokens = [], 0

    def _save(self, step: int) -> None:
        write = functools.partial(saving.write, self._trainer, self._group)
        self._run.save(step, write)
        if self._trainer.device.sharded and not self._run.ranks.is_chief:
            with tempfile.TemporaryDirectory() as scratch:
                write(Path(scratch))

    def _is_stopping(self) -> bool:
        self._run.agree()
        return bool(self._run.stopping)

    def _evaluate_if_due(self, step: int) -> None:
        is_due = self._evaluate and self._run.is_evaluation_due(step)
        if self._evaluate and is_due:
            evaluation = self._evaluate(self._trainer.model, self._is_stopping)
            if evaluation:
                self._run.record_evaluation(step, evaluation)
        self._run.agree()


class TimeSteps(transformers.TrainerCallback):
    """For --dry_run: stops once the pace is known."""

    def __init__(self, trainer: Trainer, group: Group) -> None:
        self._trainer, self._group = trainer, group
        self.seconds: list[float] = []

    def on_step_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._started = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        # Waits for a GPU.
        self._trainer.update_loss.item()
        self.seconds += self._group.ranks.maximum([time.perf_counter() - self._started])
        control.should_training_stop |= loop.is_pace_known(self.seconds)
