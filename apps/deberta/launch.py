"""Starts the ranks of --num_processes through horovodrun, over Gloo."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

import psutil

from shared import devices
from shared.errors import Interrupted, UserError

_RENDEZVOUS_SECONDS = 1800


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
        start, start_new_session=True, env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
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


def rendezvous() -> None:
    """For ranks that a scheduler started. The chief serves what horovodrun would."""
    try:
        host, port = (os.environ[f"HOROVOD_GLOO_RENDEZVOUS_{part}"] for part in ("ADDR", "PORT"))
    except KeyError as missing:
        raise UserError(
            f"--own_rendezvous needs the variable {missing}: see deploy/rank."
        ) from None
    address, deadline = (host, int(port)), time.monotonic() + _RENDEZVOUS_SECONDS
    while True:
        try:
            if os.environ.get("HOROVOD_RANK") != "0":
                socket.create_connection(address, timeout=10).close()
                return
            from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

            server = RendezvousHTTPServer(address, RendezvousHandler, verbose=False)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return
        # A pod's name resolves only some time after its start.
        except OSError as error:
            if time.monotonic() > deadline:
                raise UserError(f"No rendezvous at {host}:{port}: {error}.") from error
            time.sleep(1)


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
