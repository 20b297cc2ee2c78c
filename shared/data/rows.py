"""What becomes of a row that cannot be used. None is dropped without being counted."""

import collections
import contextlib
from collections.abc import Iterator

from shared.errors import UserError
from shared.log import log


class BadRow(Exception):
    """An unreadable row. It stops the command, unless the user asked to skip such rows."""


class LeftOut(Exception):
    """A sound row that the app does not use. The message completes "Left out 3 rows: ..."."""


class RowCheck:
    def __init__(self, skip_bad_rows: bool) -> None:
        self.skip_bad_rows = skip_bad_rows
        self.left_out: collections.Counter[str] = collections.Counter()
        self._first_bad = ""

    @contextlib.contextmanager
    def row(self, place: str) -> Iterator[None]:
        """Handles BadRow and LeftOut from its block. `place` names the file and the line."""
        try:
            yield
        except LeftOut as reason:
            self.left_out[str(reason)] += 1
        except BadRow as problem:
            if not self.skip_bad_rows:
                raise UserError(
                    f"{place}: {problem}. Mend it, or pass --skip_bad_rows to skip such rows."
                ) from None
            self._first_bad = self._first_bad or f"unreadable, first at {place}: {problem}"
            self.left_out[self._first_bad] += 1


def report_left_out(counts: dict[str, int], noun: str = "row") -> None:
    for reason, count in counts.items():
        log.warning("Left out %d %s: %s.", count, noun if count == 1 else f"{noun}s", reason)
