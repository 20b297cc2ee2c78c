"""Turns SIGTERM and Ctrl-C into a request that training answers at a safe point."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

from shared.errors import Interrupted


class StopRequest:
    def __init__(self) -> None:
        self.signal_number = 0
        self._at_once = False

    def _handle(self, signal_number: int, frame: FrameType | None) -> None:
        # Launchers pass on a signal that the terminal also sent, so a second one changes nothing.
        self.signal_number = self.signal_number or signal_number
        if self._at_once:
            self._at_once = False
            raise Interrupted(signal_number)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM)
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def may_abandon(self) -> Iterator[None]:
        """For work that a restart can do again: a signal ends the block at once."""
        with contextlib.suppress(Interrupted):
            self._at_once = True
            try:
                yield
            finally:
                self._at_once = False
