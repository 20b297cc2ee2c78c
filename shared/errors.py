"""Failures that a user can act on. They end a command with a message and no traceback."""


class UserError(Exception):
    """The message names the cause and, where it can, the fix."""


class Interrupted(BaseException):
    """A signal asked the process to stop. No `except Exception` takes it."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
