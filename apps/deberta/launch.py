"""Starts the ranks of --num_processes through horovodrun, over Gloo."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

import psutil

from shared import devices
from shared.errors import Interrupted, UserError


def _local_ranks(launcher: int) -> list[psutil.Process]:
    ranks = []
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(launcher).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "HOROVOD_RANK" in process.environ() and not process.children():
                    ranks.append(process)
    return ranks


def ranks(count: int, hosts: str, command: Sequence[str]) -> None:
    place = ["-H", hosts] if hosts else ["-H", f"127.0.0.1:{count}", "--network-interface", "lo"]
    options = ["--gloo", "--disable-cache", "-np", str(count), *place]
    start = [sys.executable, __file__, *options, *command]
    # Signalled itself, horovodrun would kill the ranks after five seconds, in mid-save. So it gets
    # a session of its own, and a signal goes to the ranks, which agree on a step to stop at.
    launcher = subprocess.Popen(
        start, start_new_session=True, env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    )
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        for process in _local_ranks(launcher.pid) or [launcher]:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    if status := launcher.wait():
        if received:
            raise Interrupted(received[0])
        raise UserError(f"horovodrun ended with status {status}: see the ranks' messages above.")


def _horovodrun() -> None:
    devices.die_with_parent()
    from horovod.runner.launch import run_commandline

    try:
        run_commandline()
    except (RuntimeError, ValueError) as error:
        # A rank that fails says why itself.
        sys.exit(1 if "exited with non-zero status" in str(error) else str(error))


if __name__ == "__main__":
    _horovodrun()
