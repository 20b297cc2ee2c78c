"""One trainer owns a run folder: by a file lock on disk, and by a lease in a bucket."""

import contextlib
import fcntl
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from shared.errors import UserError
from shared.log import log
from shared.storage import files, gcs
from shared.storage.file import File

LEASE_SECONDS = 20.0


def _in_use(model_dir: str) -> UserError:
    return UserError(
        f"Another trainer is running in {model_dir}. Stop it, or choose another --model_dir."
    )


@contextlib.contextmanager
def file_lock(folder: Path, model_dir: str) -> Iterator[None]:
    """The kernel frees it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(model_dir) from None
        yield


class Lease:
    """The highest-numbered object in `.lease/` owns the folder while its content keeps changing.

    A newcomer watches it for `seconds`, so no two clocks need to agree. It then creates the next
    number, which Cloud Storage grants to one caller only.
    """

    def __init__(self, model_dir: str, memory: Path, seconds: float = LEASE_SECONDS) -> None:
        """`memory` is a local folder on which the caller holds `file_lock`."""
        self._model_dir = model_dir
        self._folder = files.join(model_dir, ".lease")
        self._memory = memory / ".lease-holder"
        self._seconds = seconds
        self._holder = f"{socket.gethostname()} {uuid.uuid4().hex}"
        self._path = ""
        self._renewals = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self.failure: UserError | None = None

    def _claims(self) -> list[tuple[int, File]]:
        found = files.find(self._folder)
        return sorted((int(name), file) for name, file in found.items() if name.isdigit())

    def _is_held_by(self, claims: list[tuple[int, File]], holder: str) -> bool:
        try:
            return bool(claims) and files.read_bytes(claims[-1][1].path).startswith(holder.encode())
        except FileNotFoundError:
            return False

    def acquire(self) -> None:
        claims = self._claims()
        # We hold the file lock, so an earlier holder on this machine is known to be dead.
        ours = self._memory.exists() and self._is_held_by(claims, self._memory.read_text())
        if claims and not ours:
            log.info("Waiting up to %.0f s for the last trainer's lease to end.", self._seconds)
            deadline = time.monotonic() + self._seconds
            while claims and time.monotonic() < deadline:
                time.sleep(self._seconds / 20)
                before, claims = claims, self._claims()
                if claims and claims[-1] != before[-1]:
                    raise _in_use(self._model_dir)
        files.write_bytes(str(self._memory), self._holder.encode())
        self._path = files.join(self._folder, str(claims[-1][0] + 1 if claims else 1))
        # Our own first attempt may be what exists, if its answer was lost.
        with contextlib.suppress(FileExistsError):
            gcs.write_bytes(self._path, self._holder.encode(), exclusive=True)
        if not self._is_held_by(self._claims(), self._holder):
            raise _in_use(self._model_dir)
        self._renewer.start()
        for _, claim in claims:
            files.remove(claim.path)

    def confirm(self) -> None:
        """Asks the bucket. After an outage, another trainer may have taken over."""
        if not self.failure and not self._is_held_by(self._claims(), self._holder):
            self.failure = UserError(f"Another trainer has taken over {self._model_dir}.")
        if self.failure:
            raise self.failure

    def _keep_renewing(self) -> None:
        while not self._released.wait(self._seconds / 5):
            try:
                self.confirm()
                self._renewals += 1
                files.write_bytes(self._path, f"{self._holder} {self._renewals}".encode())
            except UserError as failure:
                self.failure = failure
                return

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        if not self.failure:
            files.remove(self._path)
