"""A bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from shared.log import log

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, unit: str, total: int | None, done: int = 0, *, first_line: bool = False):
        self._unit, self._total = unit, total
        self._bar = None
        if sys.stderr.isatty():
            layout = "{desc} |{bar}|" if total else "{desc}"
            self._bar = tqdm(total=total, initial=done, bar_format=layout, leave=False)
        self._printed = -float("inf") if first_line else time.monotonic()
        self._done_at_start, self._started = done, time.monotonic()

    def update(self, done: int, status: str = "", seconds_each: float | None = None) -> None:
        """Without `seconds_each`, the time left follows from the pace since the start."""
        now = time.monotonic()
        if self._bar is None and now - self._printed < _SECONDS_BETWEEN_LINES:
            return
        parts = [f"{self._unit} {done}/{self._total}" if self._total else f"{self._unit} {done}"]
        if status:
            parts.append(status)
        # A trainer's first step includes compiling, so it says nothing of the pace.
        if self._total and done > self._done_at_start:
            pace = seconds_each or (now - self._started) / (done - self._done_at_start)
            parts.append(f"{tqdm.format_interval(pace * (self._total - done))} left")
        if self._bar is not None:
            self._bar.set_description_str("  ".join(parts), refresh=False)
            self._bar.update(done - self._bar.n)
        else:
            log.info("  ".join(parts))
            self._printed = now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def counted(items: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    progress = Progress(unit, total)
    try:
        for done, item in enumerate(items, 1):
            yield item
            progress.update(done)
    finally:
        progress.close()
