"""Copies a local run folder to a bucket, beside training. The local checkpoints are the queue."""

import shutil
import threading
from collections.abc import Callable, Collection
from pathlib import Path

from shared.checkpoints.ownership import Lease
from shared.checkpoints.store import CheckpointStore, Damaged
from shared.log import log
from shared.storage import files

# Training waits only when this many checkpoints, all of them to be kept, are not uploaded yet.
MAX_WAITING = 12


class Uploader:
    def __init__(
        self,
        local: CheckpointStore,
        remote: CheckpointStore,
        lease: Lease,
        keep: int,
        spare: Callable[[], Collection[int]],
        spare_remote: Callable[[], Collection[int]],
    ) -> None:
        """The `spare` functions give steps to keep beside the newest `keep`.

        The first answers at once. The second may ask the bucket, so training never waits for it.
        """
        self._local, self._remote, self._lease = local, remote, lease
        self._keep, self._spare, self._spare_remote = keep, spare, spare_remote
        self._sent: dict[str, tuple[int, int]] = {}
        # Guards the local store and the fields below.
        self._changed = threading.Condition()
        self._requested = self._served = 0
        self._in_flight: int | None = None
        self._failure: BaseException | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def commit(self, step: int, written: Path) -> None:
        """Queues a checkpoint. Waiting ones that the bucket would prune anyway are dropped."""
        with self._changed:
            self._local.commit(step, written)
            in_flight = [] if self._in_flight is None else [self._in_flight]
            self._local.prune(self._keep, [*self._spare(), *in_flight])
            self.request()
            self._changed.wait_for(lambda: self._failure or len(self._local.steps()) <= MAX_WAITING)

    def request(self) -> None:
        """Starts copying whatever has changed."""
        with self._changed:
            self._requested += 1
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self.request()
            self._changed.wait_for(lambda: self._failure or self._served == self._requested)
        if failure := self.failure:
            raise failure

    @property
    def failure(self) -> BaseException | None:
        """Why nothing more can be uploaded, if that is so."""
        return self._failure or self._lease.failure

    def assume_sent(self) -> None:
        """Declares that the bucket has the present logs and reports."""
        self._sent = self._small_files()

    def _serve(self) -> None:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._served < self._requested)
                    requested = self._requested
                    self._in_flight = step = max(self._local.steps(), default=None)
                self._lease.confirm()
                # Logs go first: a checkpoint in the bucket then always has its history.
                self._send_small_files()
                if step is not None:
                    self._send_checkpoint(step)
                with self._changed:
                    self._in_flight = None
                    if step is None or not self._local.steps():
                        self._served = requested
                    self._changed.notify_all()
        except BaseException as failure:
            with self._changed:
                self._failure = failure
                self._changed.notify_all()

    def _small_files(self) -> dict[str, tuple[int, int]]:
        """A mark of each file's version, for all but checkpoints and hidden files."""
        root = Path(self._local.root)
        tops = (top for top in root.iterdir() if not top.name.startswith((".", "checkpoint-")))
        paths = (path for top in tops for path in (top, *top.rglob("[!.]*")) if path.is_file())
        return {
            str(path.relative_to(root)): (path.stat().st_mtime_ns, path.stat().st_size)
            for path in paths
        }

    def _send_small_files(self) -> None:
        for name, version in self._small_files().items():
            if self._sent.get(name) != version:
                # Read in one go, because the trainer goes on appending.
                content = files.read_bytes(files.join(self._local.root, name))
                files.write_bytes(files.join(self._remote.root, name), content)
                self._sent[name] = version

    def _send_checkpoint(self, step: int) -> None:
        try:
            self._remote.copy_from(self._local, step, self._lease.confirm)
        except Damaged as damage:
            log.warning("Not uploading checkpoint-%d: %s.", step, damage)
            with self._changed:
                shutil.rmtree(self._local.path(step))
            return
        with self._changed:
            self._local.remove(step)
        self._remote.prune(self._keep, [*self._spare(), *self._spare_remote()])
