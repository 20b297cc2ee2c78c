"""Work that goes on beside training, one piece at a time."""

from collections.abc import Callable
from concurrent import futures

# What a save leaves to do while training goes on. It reads nothing that a step changes.
Rest = Callable[[], None] | None


class Background:
    def __init__(self) -> None:
        self._thread = futures.ThreadPoolExecutor(1)
        self._work: futures.Future[None] | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Call `wait` first."""
        assert self._work is None
        self._work = self._thread.submit(work)

    def wait(self) -> None:
        """Raises the work's error, once."""
        work, self._work = self._work, None
        if work:
            work.result()

    def check(self) -> None:
        """As `wait`, if that takes no time."""
        if self._work and self._work.done():
            self.wait()
