"""A run in progress: the callbacks that any training loop calls. Only the chief writes.

A run in a bucket works in a local folder, which an Uploader copies there.
"""

import contextlib
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from shared.checkpoints import ownership
from shared.checkpoints.uploader import Uploader
from shared.devices import Ranks
from shared.errors import Interrupted, UserError
from shared.log import log
from shared.run import report, results
from shared.run.background import Background, Rest
from shared.run.description import Description
from shared.run.folder import DESCRIPTION, EVALUATIONS, HISTORY, RunFolder
from shared.run.options import RunOptions
from shared.run.progress import Progress
from shared.run.results import Evaluation, ExtraTags, Row
from shared.run.signals import StopRequest
from shared.run.stalls import TimeSpent
from shared.storage import cache, disk, files
from shared.storage.gcs import BucketUnreachable

# Drawing takes about a second, which must not add up when saves are frequent.
_SECONDS_BETWEEN_REPORTS = 120
# Stops a run as a signal does, so that the steps since the last save reach the local disk.
_UPLOAD_FAILED = 255
_STALE_SECONDS = 600


class Run:
    """Made by `open_run`. Every rank has one, and calls the same methods at the same steps."""

    def __init__(self, options: RunOptions, ranks: Ranks, stop: StopRequest) -> None:
        self.options, self.ranks, self.stop = options, ranks, stop
        self.folder = self._workspace = RunFolder(options.model_dir)
        # The step of the checkpoint that this process starts from, or 0.
        self.resumed_step = self._saved_step = 0
        # Not 0 once all ranks have agreed to save and stop: a signal's number, as a rule.
        self.stopping = 0
        self.time = TimeSpent()
        self._committing = Background()
        self._uploader: Uploader | None = None
        self._history: results.History | None = None
        self._progress: Progress | None = None
        self._best: list[int] = []
        self._reported = time.monotonic()

    def _take_over(
        self, description: Description, tags: ExtraTags | None, stack: contextlib.ExitStack
    ) -> None:
        model_dir = self.folder.path
        files.check_writable(model_dir)
        if files.is_remote(model_dir):
            run_id = self._take_over_bucket(description, stack)
        else:
            # Before the lock too, so that a refused folder is left as it was.
            if self.folder.description() is None:
                description.check_against(self.folder)
            stack.enter_context(ownership.file_lock(Path(model_dir), model_dir))
            run_id = description.check_against(self.folder)
        described = description.as_json(run_id, self.folder.description())
        if description.adopt and not self.folder.checkpoints.has_committed():
            files.write_json(self.folder.file(DESCRIPTION), described)
            description.adopt(self.folder)
        self.resumed_step = self._saved_step = self.folder.checkpoints.newest() or 0

        self.folder.checkpoints.clear_unfinished()
        for name, content in description.assets.items():
            files.write_bytes(self.folder.file(name), content)
        files.write_json(self.folder.file(DESCRIPTION), described)
        results.forget_evaluations_after(self.folder, self.resumed_step)
        if self._uploader:
            self._download_results()
            files.write_json(self._workspace.file(DESCRIPTION), described)
            self._uploader.assume_sent()
        self._clear_scratch()
        self._history = results.History(self._workspace, self.resumed_step, tags)
        self._best = self.folder.best_step()
        if self.resumed_step:
            # A kill may have come between a commit and its pruning.
            self.folder.checkpoints.prune(self.options.keep_checkpoints, self._best)

    def _take_over_bucket(self, description: Description, stack: contextlib.ExitStack) -> str:
        model_dir = self.folder.path
        local = cache.folder(f"runs/{cache.key(model_dir)}")
        stack.enter_context(ownership.file_lock(local, model_dir))
        lease = ownership.Lease(model_dir, local)
        lease.acquire()

        def release(kind: object, error: BaseException | None, traceback: object) -> None:
            if not isinstance(error, BucketUnreachable):
                lease.release()

        stack.push(release)
        run_id = description.check_against(self.folder)
        # By id: if the bucket's folder is deleted, the next run must not find this one's files.
        self._workspace = RunFolder(str(local / run_id))
        Path(self._workspace.path).mkdir(exist_ok=True)
        self._uploader = Uploader(
            self._workspace.checkpoints,
            self.folder.checkpoints,
            lease,
            self.options.keep_checkpoints,
            lambda: self._best,
            # A separate evaluator writes its scores straight to the bucket.
            self.folder.best_step,
        )
        waiting = self._workspace.checkpoints.steps()
        # If the bucket is further, another machine went on, and what waits here is out of date.
        if waiting and waiting[-1] > next(self.folder.checkpoints.intact_steps(), 0):
            log.info("Uploading checkpoint-%d, which the last start left behind.", waiting[-1])
            self._best = self._workspace.steps_by_loss()[:1]
            self._uploader.flush()
        shutil.rmtree(self._workspace.path)
        return run_id

    def _download_results(self) -> None:
        for prefix in (HISTORY, f"{EVALUATIONS}/"):
            for name, file in files.find(self.folder.path, prefix).items():
                files.write_bytes(self._workspace.file(name), files.read_bytes(file.path))

    def _clear_scratch(self) -> Path:
        scratch = Path(self._workspace.file(".saving"))
        shutil.rmtree(scratch, ignore_errors=True)
        for file in Path(self._workspace.path).glob(".*.tmp"):
            # A recent one may be a separate evaluator's, about to become metrics.json.
            with contextlib.suppress(FileNotFoundError):
                is_stale = time.time() - file.stat().st_mtime > _STALE_SECONDS
                if is_stale and disk.is_temporary(file.name):
                    file.unlink()
        return scratch

    def resumed_checkpoint(self) -> Path | None:
        """A verified local folder with the files to resume from. None for a new run."""
        return self.folder.checkpoints.fetch(self.resumed_step) if self.resumed_step else None

    def is_save_due(self, step: int) -> bool:
        """An evaluated step is saved too, so that the best one can be chosen later."""
        interval = self.options.checkpoint_interval
        periodic = bool(interval) and step % interval == 0
        return periodic or step == self.options.train_steps or self.is_evaluation_due(step)

    def is_evaluation_due(self, step: int) -> bool:
        interval = self.options.eval_interval
        periodic = bool(interval) and step % interval == 0
        return self.options.evaluates and (periodic or step >= self.options.train_steps)

    def is_evaluated(self, step: int) -> bool:
        return step in self._workspace.evaluations()

    def agree(self, values: Sequence[float] = ()) -> list[float]:
        """The maximum of `values` over ranks. Also tells all ranks of a reason to stop."""
        self._committing.check()
        failed = self._uploader and self._uploader.failure
        own_reason = _UPLOAD_FAILED if failed else self.stop.signal_number
        reason, *agreed = self.ranks.maximum([own_reason, *values])
        self.stopping = int(reason)
        return agreed

    def record(self, step: int, row: Row, saved: bool = False) -> None:
        """`row` has loss, learning_rate and tokens_per_second. `saved` flags an extra save."""
        if not math.isfinite(row["loss"]):
            self._committing.wait()
            kept = (
                f"checkpoint-{self._saved_step} is kept"
                if self._saved_step
                else "Nothing was saved"
            )
            raise UserError(
                f"The loss is {row['loss']} at step {step}. {kept}. "
                "A lower learning rate or --precision=float32 may help."
            )
        saved = saved or self.is_save_due(step)
        if self._history and (saved or step == 1 or step % self.options.log_interval == 0):
            self._history.append(step, row, saved)

    def show_progress(self, step: int, row: Row, seconds_per_step: float) -> None:
        if self.ranks.is_chief:
            total = self.options.train_steps
            self._progress = self._progress or Progress("step", total, step, first_line=True)
            status = f"loss {row['loss']:.4f}  {row['tokens_per_second']:,.0f} tokens/s"
            self._progress.update(step, status, seconds_per_step)

    def save(self, step: int, write: Callable[[Path], Rest]) -> None:
        """On the chief, `write` fills an empty local folder, which becomes the checkpoint.

        What it returns, the checksums, the commit and the pruning all run beside training.
        """
        if self.ranks.is_chief and step != self._saved_step:
            self.time.save_count += 1
            with self.time.saving():
                self._committing.wait()
                scratch = self._clear_scratch()
                scratch.mkdir()
                try:
                    rest = write(scratch)
                except BaseException:
                    self._clear_scratch()
                    raise
                self._committing.start(lambda: self._commit(step, scratch, rest))
                is_stale = time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS
                if is_stale and not self.stopping:
                    self._write_report()
        self._saved_step = step

    def _commit(self, step: int, scratch: Path, rest: Rest) -> None:
        try:
            if rest:
                rest()
            if self._uploader:
                self._uploader.commit(step, scratch)
            else:
                self.folder.checkpoints.commit(step, scratch)
                # A separate evaluator may have found a new best.
                self._best = self.folder.best_step()
                self.folder.checkpoints.prune(self.options.keep_checkpoints, self._best)
        finally:
            self._clear_scratch()

    def record_evaluation(self, step: int, evaluation: Evaluation) -> None:
        if self.ranks.is_chief:
            # Scores name a checkpoint, so they must not come before it.
            with self.time.saving():
                self._committing.wait()
            log.info(results.summarize(step, evaluation))
            results.write_evaluation(self._workspace, step, evaluation)
            results.write_metrics(self._workspace, step)
            self._best = self._workspace.steps_by_loss()[:1]
            if step < self.options.train_steps:
                self._write_report()

    def _write_report(self) -> None:
        report.write(self._workspace)
        self._reported = time.monotonic()
        if self._uploader:
            self._uploader.request()

    def _finish(self) -> None:
        with self.time.saving():
            self._committing.wait()
        if self._progress:
            self._progress.close()
            log.info("%s", self.time)
        if self._saved_step:
            results.write_metrics(self._workspace, self._saved_step)
            if not self.stopping:
                self._write_report()
        if self._uploader:
            self._uploader.flush()
            shutil.rmtree(self._workspace.path)
        # The last evaluation may have outdone the checkpoint that was spared as the best.
        self.folder.checkpoints.prune(self.options.keep_checkpoints, self.folder.best_step())

    def _rescue(self, error: BaseException) -> None:
        """After a failure: checkpoints that are waiting still reach the bucket, if it is there."""
        try:
            self._committing.wait()
        except (UserError, OSError) as failure:
            log.error("checkpoint-%d was not saved: %s", self._saved_step, failure)
        if self._uploader and self._workspace.checkpoints.steps():
            try:
                self._uploader.flush()
            except UserError as failure:
                cause = f"{error} " if isinstance(error, UserError) and error is not failure else ""
                raise type(failure)(
                    f"{cause}{failure} The newest checkpoint is in {self._workspace.path}. "
                    "The same command, on this machine, uploads it and goes on."
                ) from error


@contextlib.contextmanager
def open_run(
    options: RunOptions, description: Description, ranks: Ranks, tags: ExtraTags | None = None
) -> Iterator[Run]:
    """Owns the run folder for the block. Raises Interrupted after it, if a signal stopped it."""
    run = Run(options, ranks, StopRequest())
    with contextlib.ExitStack() as stack:
        failure = None
        if ranks.is_chief:
            try:
                run._take_over(description, tags, stack)
            except (UserError, OSError) as error:
                failure = error
        # In two parts, because ranks may exchange float32.
        failed, *parts = ranks.maximum([bool(failure), *divmod(run.resumed_step, 1 << 20)])
        if failed:
            raise failure or UserError("The chief could not open the run folder: see its log.")
        run.resumed_step = run._saved_step = (int(parts[0]) << 20) + int(parts[1])

        stack.enter_context(run.stop.listening())
        # However the block ends, nothing may write to the folder once it has another owner.
        stack.callback(run._committing.wait)
        try:
            yield run
            run.agree()
            if ranks.is_chief:
                run._finish()
            elif run.stopping == _UPLOAD_FAILED:
                raise UserError("The chief could not upload the run: see its log.")
        except Exception as error:
            run._rescue(error)
            raise
        # A launcher ends all ranks when one exits, so none leaves before the upload is done.
        ranks.maximum([0])
        # The first rank through a barrier may exit while another still reads from it, and so fail
        # that one's barrier. After this second one, that no longer matters.
        with contextlib.suppress(Exception):
            ranks.maximum([0])
    if run.stopping:
        log.info("Stopped at step %d. The same command resumes from there.", run._saved_step)
        raise Interrupted(run.stopping)
