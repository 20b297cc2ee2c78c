"""Lets a benchmark take turns with transformers' Trainer, which insists on running its own loop."""

import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import torch
import transformers

from shared.benchmark import contender


class Turns(transformers.TrainerCallback):
    def __init__(self, kind: Any, report: Callable[[range], contender.Report]) -> None:
        """`report` says what the updates with these numbers, counted from 0, amount to.

        `kind` is the trainer's class. No callback is told a step's loss, so it is read there.
        """
        self._report, self._turn = report, range(0)
        self._asked: queue.Queue[int] = queue.Queue()
        self._done: queue.Queue[contender.Report] = queue.Queue()
        self._losses: list[torch.Tensor] = []
        step = kind.training_step

        def recorded(*arguments: Any) -> torch.Tensor:
            self._losses.append(step(*arguments).clone())
            return self._losses[-1]

        kind.training_step = recorded

    def _serve(self) -> None:
        def run_round(steps: int) -> contender.Report:
            self._asked.put(steps)
            return self._done.get()

        contender.serve(run_round)
        os._exit(0)

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        threading.Thread(target=self._serve, daemon=True).start()
        self._turn = range(self._asked.get())

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if (step := state.global_step) == self._turn.stop:
            # Reading it waits for a GPU.
            loss = float(torch.stack(self._losses).sum()) / len(self._turn)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self._losses.clear()
            self._done.put({**self._report(self._turn), "outcome": loss})
            self._turn = range(step, step + self._asked.get())
