"""Adds up how long input and checkpoints held training up."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator


@dataclasses.dataclass
class TimeSpent:
    # In seconds. Steps include their wait for input.
    steps: float = 0.0
    input: float = 0.0
    saves: float = 0.0
    save_count: int = 0

    def add_block(self, seconds: float, input_seconds: float) -> None:
        self.steps += seconds
        self.input += input_seconds

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.saves += time.perf_counter() - started

    def __str__(self) -> str:
        saves = "1 checkpoint" if self.save_count == 1 else f"{self.save_count} checkpoints"
        return (
            f"Steps took {self.steps:.1f} s, with {self.input:.2f} s of waiting for input. "
            f"{saves} held training up for {self.saves:.1f} s."
        )
