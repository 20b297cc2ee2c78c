"""Times a command as users wait for it: a process from its start to its exit."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from shared.errors import UserError


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int


def timed(command: Sequence[str], variables: Mapping[str, str], cwd: Path | None = None) -> Timing:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=variables, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise UserError(f"{' '.join(command)} failed:\n{output.read()[-4000:]}")
    return Timing(time.perf_counter() - started, usage.ru_maxrss * 1024)
